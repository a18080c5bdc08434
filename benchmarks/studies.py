"""Record the runs that the notebooks and the live plot show.

python benchmarks/studies.py reference|five-minutes|ingredients|extensions [--seeds 2]
"""

import argparse
import shutil
from pathlib import Path

from common import ROOT

import breakout_tf as bt
from breakout_tf.storage.shipped import RECORDED_DIRECTORY

FAST = bt.preset("fast", steps=400_000)
EPSILON_GREEDY = {
    "temperature": 0,
    "play_temperature": 0,
    "epsilon_start": 1,
    "epsilon_end": 0.05,
    "explore_fraction": 0.1,
}
ABLATIONS = {
    "centering": {"center_paddle": False},
    "sampling by error": {"priority_alpha": 0},
    "differences": {"differences": False},
    "long returns": {"n_step": 1},
    "muon": {"muon": False},
    "temperature": EPSILON_GREEDY,
}
# Ordinary DQN on a small network, because classic learns nothing in so few steps.
PLAIN = bt.preset(
    "classic",
    steps=64_000,
    parallel_games=64,
    coarse=True,
    differences=True,
    layer_norm=True,
    gamma=0.98,
    n_step=3,
    batch_size=128,
    learning_rate=2e-3,
    decay_fraction=0.7,
    memory_size=64_000,
    warmup=1_024,
    update_every=64,
    target_period=2_048,
    **EPSILON_GREEDY,
)
STUDIES = {
    "reference": dict(bt.PRESETS),
    "five-minutes": {name: bt.preset(name, minutes=5) for name in ("fast", "ppo", "a2c")},
    "ingredients": {"fast": FAST}
    | {f"no {name}": FAST.replace(**changes) for name, changes in ABLATIONS.items()},
    "extensions": {"plain": PLAIN}
    | {name: PLAIN.replace(**{name: True}) for name in ("double", "dueling", "prioritized")},
}


def copy_run(run: Path, destination: Path) -> None:
    """Without its checkpoint."""
    destination.mkdir(parents=True, exist_ok=True)
    for name in ("settings.json", "history.csv"):
        shutil.copy(run / name, destination)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    workers = 1 if args.study == "five-minutes" else None  # As in a notebook: all the cores.
    out = bt.sweep(STUDIES[args.study], args.seeds, ROOT / "runs" / args.study, workers=workers)
    for run in out.glob("*/seed*"):
        copy_run(run, RECORDED_DIRECTORY / args.study / run.relative_to(out))
    print(bt.compare(out))
