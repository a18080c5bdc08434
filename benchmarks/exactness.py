"""The simulator beside the emulator: python benchmarks/exactness.py [--frames 5000000]

Both take the same actions through `make_games`, from a script that reads the simulator's state.
"""

import argparse
import time
from typing import Any

import gymnasium
import numpy as np
from common import write_results

import breakout_tf as bt
from breakout_tf.envs.simulator import rules

SIZES = {"82x72": False, "42x36": True}


def select_actions(games: np.ndarray, frames_per_step: int, rng: np.random.Generator) -> np.ndarray:
    """Move to where the ball will land, with a random offset and some random actions."""
    x, y = games["ball_x"] / rules.SUBPIXELS, games["ball_y"] / rules.SUBPIXELS
    is_falling = games["velocity_y"] > 0
    slope = games["velocity_x"] / np.where(is_falling, games["velocity_y"], np.inf)
    x = x + slope * np.maximum(rules.PADDLE_TOP_Y - y, 0)
    x = rules.LEFT_WALL_X + np.abs(x - rules.LEFT_WALL_X)
    x = rules.RIGHT_WALL_X - np.abs(rules.RIGHT_WALL_X - x)
    knob_x = rules.PADDLE_ORIGIN_X - rules.KNOB_READINGS[games["knob"]] + games["half_width"]
    distance = x - knob_x + rng.integers(-3, 4, len(games))
    actions = np.where(distance > 0, rules.RIGHT, rules.LEFT) * (
        abs(distance) > 3 * frames_per_step
    )
    is_random = rng.random(len(games)) < np.linspace(0.02, 0.3, len(games)) / frames_per_step**2
    return np.where(is_random, rng.integers(4, size=len(games)), actions)


def compare_with_emulator(count: int, step_count: int, seed: int, **options: Any) -> dict:
    """Count the steps that differ. With `every_frame`, a step is a frame."""
    emulator = bt.make_games("atari", count, seed, **options)
    simulator = bt.make_games("atari", count, seed, simulator=True, **options)
    rng, games = np.random.default_rng(seed), simulator.games
    counts = dict.fromkeys(("differing_rewards", "differing_lives", "differing_pictures"), 0)
    episodes, max_score, half_widths, serves = 0, 0, set(), set()
    for _ in range(step_count):
        actions = select_actions(games, simulator.frames_per_step, rng)
        first, expected = emulator.first, emulator.step(actions)
        # The two draw their no-op starts from different generators.
        games["noop_frames"][first] = emulator.frame_counts[first] - simulator.frames_per_step
        serving = games[simulator.life_steps == 0]
        serves |= set(((serving["noop_frames"] + serving["frame_count"]) % 4).tolist())
        actual = simulator.step(actions)
        is_end_different = (actual.over != expected.over) | (actual.terminal != expected.terminal)
        counts["differing_rewards"] += np.sum(actual.rewards != expected.rewards)
        counts["differing_lives"] += np.sum(is_end_different | (games["lives"] != emulator.lives))
        counts["differing_pictures"] += (simulator.frames != emulator.frames).any(axis=(1, 2)).sum()
        episodes, max_score = episodes + actual.over.sum(), max(max_score, actual.scores.max())
        half_widths |= set(games["half_width"].tolist())
    totals = {"pictures": count * step_count, "episodes": episodes, "max_score": max_score}
    coverage = {"half_widths": sorted(half_widths), "serves": sorted(serves)}
    return {name: int(value) for name, value in (counts | totals).items()} | coverage


def measure_rate(env: Any, count: int, seconds: float = 3) -> int:
    """Steps per second of processor time, which is the rate on one core."""
    rng, steps = np.random.default_rng(0), 0
    env.step(np.zeros(count, int))
    start_time = time.process_time()
    while (elapsed := time.process_time() - start_time) < seconds:
        env.step(rng.integers(4, size=count))
        steps += count
    return round(steps / elapsed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=5_000_000)
    frame_count = parser.parse_args().frames
    results: dict[str, Any] = {}
    for size, coarse in SIZES.items():
        gymnasium_env = gymnasium.make_vec("SimulatedBreakout-v0", 256, coarse=coarse)
        gymnasium_env.reset()
        results[f"steps per second, {size}"] = {
            "emulator": measure_rate(bt.make_games(count=16, coarse=coarse), 16),
            "simulator": measure_rate(bt.make_games(count=256, coarse=coarse, simulator=True), 256),
            "SimulatedBreakout-v0": measure_rate(gymnasium_env, 256),
        }
    options = {"every_frame": True, "max_steps": 6_000}  # The script stalls on the last bricks.
    for size, coarse in SIZES.items():
        results[size] = compare_with_emulator(
            32, frame_count // 64, int(coarse), coarse=coarse, **options
        )
    write_results("exactness", results)
