"""Durations or rates of everything but training: python benchmarks/parts.py"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import CLI, run_command, write_results

import breakout_tf as bt
from breakout_tf.backend import keras
from breakout_tf.replay.samplers import PrioritizedSampler, UniformSampler
from breakout_tf.visualization.curves import TrainingFigure

rng = np.random.default_rng(0)


def measure_seconds(action: Callable, repeats: int = 1) -> float:
    start_time = time.perf_counter()
    for _ in range(repeats):
        action()
    return float(f"{(time.perf_counter() - start_time) / repeats:.3g}")


def measure_startup(directory: Path) -> dict[str, float]:
    code = "import os, breakout_tf as bt; bt.Trainer().step(); os._exit(0)"
    os.environ["NUMBA_CACHE_DIR"] = str(directory / "numba")
    commands = {
        "--help": [*CLI, "--help"],
        "first step, empty cache": [sys.executable, "-c", code],
        "first step": [sys.executable, "-c", code],
    }
    return {
        name: measure_seconds(lambda c=command: run_command(*c))
        for name, command in commands.items()
    }


def measure_sampling(sampler: UniformSampler) -> float:
    memory = bt.ReplayMemory(games=1_000, sampler=sampler)
    frames = rng.integers(256, size=(1_000, 82, 72), dtype=np.uint8)
    for _ in range(100):
        memory.add(frames, 0, 0, False, False)
    return measure_seconds(lambda: memory.sample(32, rng), 500)


def measure_history_costs(directory: Path) -> dict[str, dict]:
    """With a synthetic history. No agent ends more than 600,000 episodes in 100 million steps."""
    results = {}
    with bt.Trainer(run=directory) as trainer:
        trainer.train(20_000, show=False)
        figure = TrainingFigure(trainer.settings)
        for count in (5_000, 100_000, 600_000):
            for index in range(len(trainer.episodes), count):
                trainer.episodes.append(
                    (
                        index * 160,
                        index / 200,
                        rng.integers(400),
                        160,
                        False,
                        *rng.random(3).round(4),
                    )
                )
            trainer.save()
            rows = trainer.episodes.rows
            results[f"{count:,} episodes"] = {
                "plot": measure_seconds(lambda r=rows: figure.render(r, [], r["step"][-1], ""), 3),
                "checkpoint": measure_seconds(lambda: (trainer.step(), trainer.save()), 3),
            }
    return results


def measure_customization() -> dict[str, int]:
    """Steps per second, over interleaved intervals."""
    layers = keras.layers
    windows = (32, 6, 6), (32, 1, 1), (64, (7, 6), 1)
    convolutions = [layers.Conv2D(*window, activation="relu") for window in windows]
    encoder = keras.Sequential([*convolutions, layers.Flatten(), layers.Dense(512, "relu")])
    cases = {
        "stock": (bt.Trainer(), []),
        "the same layers as an encoder": (bt.Trainer(encoder=encoder), []),
        "an idle callback": (bt.Trainer(), [bt.callbacks.Callback()]),
    }
    durations = dict.fromkeys(cases, 0.0)
    for interval in range(9):
        for name, (trainer, callbacks) in cases.items():
            start_seconds = trainer.seconds
            trainer.train(32_768, show=False, callbacks=callbacks)
            durations[name] += (trainer.seconds - start_seconds) * (interval > 0)  # 0 compiles.
    return {name: round(8 * 32_768 / seconds) for name, seconds in durations.items()}


def main(directory: Path) -> None:
    results: dict = measure_startup(directory)
    policy, evaluations = bt.load_policy("fast"), []
    results["load"] = measure_seconds(lambda: bt.load_policy("fast"))
    results["export"] = measure_seconds(lambda: policy.export(directory / "agent"))
    results["video, 1,000 steps"] = measure_seconds(lambda: bt.watch(policy, max_steps=1_000))
    seconds = measure_seconds(lambda: evaluations.append(bt.evaluate(policy, max_steps=1_000)))
    results["evaluation steps per second"] = round(evaluations[0].steps / seconds)
    slider = bt.look_inside(policy, max_steps=500).slider().children[0]
    results["slider"] = measure_seconds(lambda: setattr(slider, "value", slider.value + 7), 20)
    for sampler in (UniformSampler(), PrioritizedSampler(0.6, 0.4)):
        results[f"a batch of 32, {type(sampler).__name__}"] = measure_sampling(sampler)
    results |= measure_history_costs(directory / "run")
    write_results("parts", results | {"steps per second": measure_customization()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
