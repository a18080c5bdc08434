"""Ship a finished run as its preset's agent: python benchmarks/ship.py RUN"""

import sys
import textwrap
from pathlib import Path

import numpy as np
from common import ROOT
from studies import copy_run

import breakout_tf as bt
from breakout_tf.config.presets import format_command, get_changes_from_preset
from breakout_tf.inference.evaluation import make_protocol, play_episodes
from breakout_tf.storage.shipped import RECORDED_DIRECTORY, SAVED_MODELS_DIRECTORY
from breakout_tf.visualization.curves import TrainingFigure
from breakout_tf.visualization.video import encode_video

TITLE_WIDTH = 60  # Characters that fit above the curve.

if __name__ == "__main__":
    run = Path(sys.argv[1])
    with bt.Trainer(run=run) as trainer:
        settings, policy = trainer.settings, trainer.policy
    directory = policy.export(SAVED_MODELS_DIRECTORY / settings.preset)
    title = textwrap.shorten(f"{format_command(settings)} --seed {settings.seed}", TITLE_WIDTH)
    image = TrainingFigure(settings).render(trainer.episodes.rows, [], trainer.steps, title)
    (directory / "curve.png").write_bytes(image)
    if not get_changes_from_preset(settings):  # Other settings would be a misleading reference.
        copy_run(run, RECORDED_DIRECTORY / "reference" / settings.preset / f"seed{settings.seed}")
    if settings.preset == "fast":  # The README shows the highest-scoring interval of one episode.
        moves = list(play_episodes(policy, make_protocol(policy, max_steps=3_000), color=True))
        points = np.convolve([move.outcome.rewards for move in moves], np.ones(150), "valid")
        start = max(int(points.argmax()) - 90, 0)
        screens = (move.screen for move in moves[start : start + 240])
        encode_video(screens, ROOT / "docs" / "tunnel.gif", overwrite=True)
