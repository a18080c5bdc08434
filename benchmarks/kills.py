"""Kill a run at random moments, finish it, and compare its weights with an uninterrupted run's.

python benchmarks/kills.py [--kills 50] [--steps 7000000]
"""

import argparse
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from common import write_results

import breakout_tf as bt
from breakout_tf import cli
from breakout_tf.storage.run_directory import read_saved_steps


def get_write_time(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def main(directory: Path, kill_count: int, steps: int) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["breakout_tf.api"])  # Imports TensorFlow only once.
    checkpoint = directory / "killed" / "checkpoint.zip"
    command = ["train", "--steps", str(steps), "--run"]
    # Frequent checkpoints put many of the kills in the middle of a write.
    arguments = [*command, str(checkpoint.parent), "--checkpoint-seconds", "0.2"]
    rng, mid_write_count = random.Random(0), 0
    for kill_step in np.linspace(0, 0.9 * steps, kill_count):
        write_time, process = (
            get_write_time(checkpoint),
            context.Process(target=cli.main, args=[arguments]),
        )
        process.start()
        while (
            get_write_time(checkpoint) == write_time
            or read_saved_steps(checkpoint.parent) < kill_step
        ):
            assert process.is_alive(), "The run did not resume."
            time.sleep(0.02)
        time.sleep(0.3 * rng.random())
        process.kill()
        process.join()
        mid_write_count += checkpoint.with_suffix(".zip.partial").exists()
    results = {"kills": kill_count, "in mid-write": mid_write_count, "steps": steps}
    results["steps at the last kill"] = read_saved_steps(checkpoint.parent)
    weights = []
    for name in ("killed", "uninterrupted"):
        cli.main([*command, str(directory / name), "--checkpoint-seconds", "30"])
        weights.append(bt.load_policy(directory / name).model.get_weights())
    write_results("kills", results | {"identical weights": all(map(np.array_equal, *weights))})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--steps", type=int, default=bt.preset().steps)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), args.kills, args.steps)
