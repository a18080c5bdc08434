"""The cores and memory that this process may use.

The learner and the environments run concurrently, so each gets half of the cores. Giving both
every core is slower, because TensorFlow's threads spin while they wait for a preempted one.
"""

from contextlib import suppress
from pathlib import Path

import psutil
from joblib import cpu_count  # Unlike os.cpu_count, it respects affinity and container limits.

INTRA_OP_THREADS = max(1, cpu_count() // 2)
INTER_OP_THREADS = min(2, cpu_count())  # One runs the actor's graph and one the learner's.
EMULATOR_THREADS = max(1, cpu_count() - INTRA_OP_THREADS)

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
# For cgroups v2 and v1: the limit's file, and the key in memory.stat of unreclaimable memory.
CGROUP_FILES = {"memory.max": "anon", "memory/memory.limit_in_bytes": "total_rss"}


def get_available_memory() -> int:
    """In bytes. psutil alone reports the host's memory and ignores a container's limit."""
    available = psutil.virtual_memory().available
    for filename, usage_key in CGROUP_FILES.items():
        with suppress(OSError, ValueError, KeyError):  # No such cgroup, or a limit of "max".
            path = CGROUP_DIRECTORY / filename
            usage = dict(map(str.split, path.with_name("memory.stat").read_text().splitlines()))
            available = min(available, int(path.read_text()) - int(usage[usage_key]))
    return available
