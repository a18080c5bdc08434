"""This project beside Stable-Baselines3, for equal time, one after another on the same cores.

python benchmarks/race.py [--a2c-steps 850000] [--games 30] [--out runs/race]

Machines differ, so the time is what Stable-Baselines3's A2C needs for that many steps. That is
hours in all, so each result is kept in --out, and the same command resumes after an interrupt.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from common import CLI, ROOT, install_peers, run_command, run_peer, write_results
from matplotlib.figure import Figure

from breakout_tf.storage.history import HUMAN_SCORE, compute_running_mean, read_curve
from breakout_tf.visualization import figures

FAST_LABEL = "breakout_tf fast"


def run_fast(minutes: float, games: int) -> dict:
    with tempfile.TemporaryDirectory() as run:
        run_command(*CLI, "train", "--run", run, "--minutes", minutes)
        scores = json.loads(run_command(*CLI, "evaluate", run, "--games", games, "--json"))[
            "scores"
        ]
        curve = read_curve(Path(run))
    steps = int(curve["step"].iloc[-1])
    return {
        "steps": steps,
        "steps_per_second": round(steps / minutes / 60),
        "scores": scores,
        "curve": curve[["seconds", "score"]].to_numpy().tolist(),
    }


def load_or_measure(file: Path, measure: Callable[[], dict]) -> dict:
    if not file.exists():
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())


def compute_training_score(result: dict) -> pd.Series:
    """The running mean, by seconds."""
    curve = pd.DataFrame(result["curve"], columns=["seconds", "score"])
    return compute_running_mean(curve.set_index("seconds"))


def find_seconds_to(score: float, result: dict) -> float | None:
    means = compute_training_score(result)
    return next(iter(means.index[means >= score]), None)


def compute_milestones(result: dict, fast: dict) -> dict:
    """A peer may never reach the human score, so it is also timed to its own best."""
    best = compute_training_score(result).max()
    return {
        "seconds to the human score": find_seconds_to(HUMAN_SCORE, result),
        "best training score": round(best, 1),
        "seconds to that": find_seconds_to(best, result),
        "seconds that fast needs": find_seconds_to(best, fast),
    }


def plot_results(results: dict[str, dict]) -> None:
    figure = Figure(figsize=(7, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, result in results.items():
        means = compute_training_score(result)
        label = f"{name}: ends at {pd.Series(result['scores']).mean():.1f}"
        axes.plot(means.index / 60, means, label=label)
    figures.draw_human_score(axes)
    figures.style_axes(
        axes, "Training score, mean of 50 games; the legend has each final evaluation"
    )
    axes.set_xlabel("minutes on the same cores")
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(ROOT / "docs" / "race.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--a2c-steps", type=int, default=850_000)
    parser.add_argument("--games", type=int, default=30)
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "race")
    args = parser.parse_args()
    install_peers()
    directory = args.out / f"{args.a2c_steps}-steps-{args.games}-games"
    directory.mkdir(parents=True, exist_ok=True)
    clock = load_or_measure(directory / "clock.json", partial(run_peer, "a2c", 30, 0))
    seconds = round(args.a2c_steps / clock["steps_per_second"])
    results = {
        FAST_LABEL: load_or_measure(
            directory / "fast.json", partial(run_fast, seconds / 60, args.games)
        )
    }
    for name in ("ppo", "a2c", "dqn"):
        result = load_or_measure(
            directory / f"{name}.json", partial(run_peer, name, seconds, args.games)
        )
        results[f"Stable-Baselines3 {name.upper()}"] = result
    plot_results(results)
    times = {
        name: compute_milestones(result, results[FAST_LABEL]) for name, result in results.items()
    }
    write_results("race", {"seconds": seconds, "milestones": times, **results})
