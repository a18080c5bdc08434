"""Steps per second and peak memory of presets, beside the bare emulator.

python benchmarks/throughput.py [--seconds 20] [--presets ...] [--all-interfaces ...]
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import numpy as np
import psutil
from ale_py.vector_env import AtariVectorEnv
from common import CLI, run_command, run_in_notebook, write_results

import breakout_tf as bt


def measure_emulator_rate(threads: int) -> int:
    options = {"img_height": 105, "img_width": 80, "stack_num": 1, "maxpool": False}
    env, rng = (
        AtariVectorEnv("breakout", 64, num_threads=threads, **options),
        np.random.default_rng(0),
    )
    env.reset()
    start_time = time.perf_counter()
    for _ in range(200):
        env.step(rng.integers(4, size=64))
    return round(200 * 64 / (time.perf_counter() - start_time))


def run_training(preset: str, interface: str, run: str, minutes: float) -> str:
    warmup = {"warmup": 999} if bt.preset(preset).algorithm == "dqn" else {}
    if interface == "cli":
        options = [f"--{name}={value}" for name, value in warmup.items()]
        return run_command(*CLI, "train", preset, "--run", run, "--minutes", minutes, *options)
    affinity = (
        "import psutil; psutil.Process().cpu_affinity([0])" if "one core" in interface else ""
    )
    code = f"""{affinity}
import breakout_tf as bt
trainer = bt.Trainer({preset!r}, {run!r}, minutes={minutes}, **{warmup})
trainer.train()
print("for", trainer.steps, "steps")
"""
    return (
        run_in_notebook(code)
        if interface == "notebook"
        else run_command(sys.executable, "-c", code)
    )


def measure_training(preset: str, interface: str, seconds: float) -> dict:
    """One fresh process that learns from the start, and writes checkpoints as usual."""
    with tempfile.TemporaryDirectory() as run:
        return measure_process(lambda: run_training(preset, interface, run, seconds / 60), seconds)


def measure_process(train: Callable[[], str], seconds: float) -> dict:
    """`train` trains in a child process for `seconds`, and returns its output."""
    peak, start_time = 0, time.perf_counter()
    with ThreadPoolExecutor() as pool:
        training = pool.submit(train)
        while wait([training], timeout=0.5).not_done:
            with suppress(psutil.NoSuchProcess):
                peak = max([peak, *(p.memory_info().rss for p in psutil.Process().children())])
    output = training.result()
    steps = int(re.findall(r"for ([\d,]+) steps", output)[0].replace(",", ""))
    return {
        "steps": steps,
        "steps_per_second": round(steps / seconds),
        "peak_gb": round(peak / 1e9, 2),
        "start_and_stop_seconds": round(time.perf_counter() - start_time - seconds, 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--presets", nargs="*", default=list(bt.PRESETS))
    parser.add_argument("--all-interfaces", nargs="*", default=["fast"], metavar="PRESET")
    args = parser.parse_args()
    results: dict = {"bare emulator, all cores": measure_emulator_rate(os.cpu_count())}
    for preset in args.presets:
        others = ["api", "notebook", "api, one core"] if preset in args.all_interfaces else []
        for interface in ["cli", *others]:
            results[f"{preset}, {interface}"] = measure_training(preset, interface, args.seconds)
    results["bare emulator, all cores, afterwards"] = measure_emulator_rate(os.cpu_count())
    write_results("throughput", results)
