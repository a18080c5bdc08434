"""Runs a sweep's tasks in local processes or on a Dask cluster.

A task is a pickled function of a run directory. Each gets its own process, so that a crash ends
no other, TensorFlow's thread pools fit its share of the cores, and a Dask worker stays small.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from pathlib import Path

import cloudpickle
from joblib import cpu_count

from breakout_tf.errors import BreakoutError
from breakout_tf.resources import get_available_memory
from breakout_tf.storage.atomic_write import open_atomic
from breakout_tf.storage.history import HISTORY_FILENAME
from breakout_tf.storage.run_directory import CHECKPOINT_FILENAME, SETTINGS_FILENAME, RunDirectory

RUN_FILENAMES = (SETTINGS_FILENAME, CHECKPOINT_FILENAME, HISTORY_FILENAME)  # In writing order.

type Result = tuple[Path, str | None]  # A run's directory, and its error if it failed.


def run_locally(
    tasks: dict[Path, bytes], workers: int | None, task_bytes: float
) -> Generator[Result]:
    workers = workers or max(
        1, min(len(tasks), cpu_count(), int(get_available_memory() / task_bytes))
    )
    stop_event = threading.Event()

    def run_task(directory: Path) -> Result:
        return directory, run_in_subprocess(tasks[directory], directory, workers, stop_event)

    with ThreadPoolExecutor(workers) as pool:
        try:
            for future in as_completed(pool.submit(run_task, directory) for directory in tasks):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop_event.set()


def run_on_cluster(tasks: dict[Path, bytes], scheduler: str) -> Generator[Result]:
    """Dask gives a lost worker's task to another. Run directories are sent as bytes, both ways."""
    try:
        import distributed
    except ImportError:
        raise BreakoutError('A cluster needs Dask: pip install "dask[distributed]".') from None
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BreakoutError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from error
    with client:
        futures = {
            client.submit(_run_on_worker, task, _read_run_files(directory), pure=False): directory
            for directory, task in tasks.items()
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            directory = futures.pop(future)
            try:
                _write_run_files(future.result(), directory)
                yield directory, None
            except Exception as error:
                yield directory, f"{type(error).__name__}: {error}"


def run_in_subprocess(
    task: bytes, directory: Path, concurrency: int, stop_event: threading.Event
) -> str | None:
    """The task's error, if it failed. `concurrency` tasks share this machine."""
    environment = os.environ | {
        "LOKY_MAX_CPU_COUNT": str(max(1, cpu_count() // concurrency)),  # Limits joblib's cpu_count.
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-m", __name__, str(directory)]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stderr=log, env=environment
        ) as process:
            with suppress(BrokenPipeError):
                cloudpickle.dump(task, process.stdin)
            while process.poll() is None and not stop_event.wait(0.05):
                pass
        log.seek(0)
        lines = log.read().strip().splitlines()
    if process.returncode:
        return lines[-1] if lines else f"its process ended with code {process.returncode}"
    return None


def _run_on_worker(task: bytes, files: dict[str, bytes]) -> dict[str, bytes]:
    import distributed

    workers = distributed.get_client().scheduler_info(n_workers=-1)["workers"]
    host = workers[distributed.get_worker().address]["host"]
    concurrency = sum(worker["nthreads"] for worker in workers.values() if worker["host"] == host)
    with tempfile.TemporaryDirectory() as name:
        _write_run_files(files, directory := Path(name))
        if error := run_in_subprocess(task, directory, concurrency, threading.Event()):
            raise BreakoutError(error)
        return _read_run_files(directory)


def _read_run_files(directory: Path) -> dict[str, bytes]:
    paths = (directory / name for name in RUN_FILENAMES)
    return {path.name: path.read_bytes() for path in paths if path.exists()}


def _write_run_files(files: dict[str, bytes], directory: Path) -> None:
    with closing(RunDirectory(directory)):
        for name in filter(files.__contains__, RUN_FILENAMES):
            with open_atomic(directory / name) as file:
                file.write(files[name])


def _interrupt_at_end_of_input() -> None:
    """The parent closes the pipe to stop a run, or by dying. Unlike a signal, that is portable."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    serialized_task = cloudpickle.load(sys.stdin.buffer)
    threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    cloudpickle.loads(serialized_task)(Path(sys.argv[1]))
