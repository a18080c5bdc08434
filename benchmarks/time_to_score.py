"""Train by the CLI for the time that Stable-Baselines3's A2C needs for some steps, then score.

python benchmarks/time_to_score.py --a2c-steps 90000 --seeds 101 102 103 [--scorer SCRIPT]

A scorer is a script that takes `EXPORT --games N --sticky P` and prints JSON with a mean.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from common import CLI, ROOT, install_peers, run_command, run_peer, write_results
from throughput import measure_process

STICKY_PROBS = {"plain": 0, "sticky": 0.25}


def train_and_export(preset: str, seed: int, seconds: float, directory: Path) -> dict:
    options = ["--run", directory / "run", "--minutes", seconds / 60, "--seed", seed]
    result = measure_process(lambda: run_command(*CLI, "train", preset, *options), seconds)
    run_command(*CLI, "export", directory / "run", directory / "export")
    return result


def score_export(export: Path, sticky: float, scorer: str | None) -> dict:
    command = [sys.executable, scorer, export] if scorer else [*CLI, "evaluate", export, "--json"]
    return json.loads(run_command(*command, "--games", 30, "--sticky", sticky))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--a2c-steps", type=int, default=90_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    parser.add_argument("--scorer")
    args = parser.parse_args()
    install_peers()
    a2c_rate = run_peer("a2c", 20, 0)["steps_per_second"]
    seconds, name = round(args.a2c_steps / a2c_rate), f"{args.preset}-{args.a2c_steps}"
    directories = {
        seed: ROOT / "runs" / f"{name}-{time.time():.0f}" / f"seed{seed}" for seed in args.seeds
    }
    results = {
        seed: train_and_export(args.preset, seed, seconds, path)
        for seed, path in directories.items()
    }
    with ThreadPoolExecutor(2) as pool:
        futures = {
            (seed, key): pool.submit(
                score_export, directories[seed] / "export", STICKY_PROBS[key], args.scorer
            )
            for key, seed in product(STICKY_PROBS, args.seeds)
        }
    for (seed, key), future in futures.items():
        results[seed][key] = future.result()
    by_seed = {f"seed {seed}": result for seed, result in results.items()}
    write_results(
        f"time-to-score-{name}", {"A2C steps per second": a2c_rate, "seconds": seconds} | by_seed
    )
