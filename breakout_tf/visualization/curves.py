"""The figure of a run in training."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from breakout_tf.config.presets import PRESETS, describe_settings
from breakout_tf.config.settings import Settings
from breakout_tf.storage.history import MEAN_WINDOW, compute_running_mean, read_curve
from breakout_tf.storage.shipped import RECORDED_DIRECTORY
from breakout_tf.visualization.figures import (
    BLUE,
    GRAY,
    ORANGE,
    draw_human_score,
    encode_png,
    style_axes,
)

MAX_POINTS = 2_000  # Drawing then takes the same time however long the run is.
MAX_NAME_LENGTH = 32


class TrainingFigure:
    """Scores beside the preset's recorded runs, with the exploration rate, loss and mean Q."""

    def __init__(self, settings: Settings) -> None:
        self.figure = Figure(figsize=(10, 4), dpi=90)
        self.axes = self.figure.subplot_mosaic(
            [["score", name] for name in ("epsilon", "loss", "mean_q")],
            width_ratios=(3, 1),
            gridspec_kw={"left": 0.05, "right": 0.98, "top": 0.92, "hspace": 0.8, "wspace": 0.12},
        )
        axes = self.axes["score"]
        self.references = [
            (curve["step"], compute_running_mean(curve), axes.plot([], color=GRAY, linewidth=1)[0])
            for curve in read_reference_curves(settings)
        ]
        for *_, line in self.references[:1]:
            line.set_label(f"recorded {settings.preset} runs")
        self.lines = {name: panel.plot([], color=BLUE)[0] for name, panel in self.axes.items()}
        self.lines["score"].set_label(f"mean of {MEAN_WINDOW} episodes")
        (self.episodes,) = axes.plot([], ".", color=BLUE, alpha=0.2, markersize=3, label="episode")
        (self.evaluations,) = axes.plot([], "D", color=ORANGE, markersize=5)
        if settings.game == "atari":
            draw_human_score(axes)
        axes.set_xlabel("steps", fontsize=9)
        value_title = "mean Q" if settings.algorithm == "dqn" else "mean value"
        titles = {"score": "", "epsilon": "exploration rate", "loss": "loss", "mean_q": value_title}
        for name, panel in self.axes.items():
            style_axes(panel, titles[name], steps=True)
            if name != "score":
                panel.locator_params(nbins=3)
        name = describe_settings(settings)
        self.name = name if len(name) <= MAX_NAME_LENGTH else name[:MAX_NAME_LENGTH] + "..."

    def render(self, rows: np.ndarray, evaluations: list[dict], steps: int, summary: str) -> bytes:
        """A PNG of the history's `rows`."""
        x_limit = max(1.15 * steps, 1_000)
        indices = np.arange(len(rows))[:: -(len(rows) // MAX_POINTS + 1)]
        window = indices[:, None] - np.arange(MEAN_WINDOW)
        means = rows["score"][window.clip(0)].mean(axis=1, where=window >= 0)
        points = rows[indices]
        self.episodes.set_data(points["step"], points["score"])
        for name, line in self.lines.items():
            line.set_data(points["step"], means if name == "score" else points[name])
        self.evaluations.set_data(*([e[key] for e in evaluations] for key in ("step", "mean")))
        self.evaluations.set_label("evaluation" if evaluations else None)
        for reference_steps, reference_means, line in self.references:
            is_visible = np.asarray(reference_steps <= x_limit)
            line.set_data(reference_steps[is_visible], reference_means[is_visible])
        for axes in self.axes.values():
            axes.relim()
            axes.autoscale_view()
            axes.set_xlim(0, x_limit)
        self.axes["score"].legend(loc="upper left", fontsize=8, edgecolor="none", framealpha=0.9)
        style_axes(self.axes["score"], f"Score of {self.name}: {summary}")
        return encode_png(self.figure)


def read_reference_curves(settings: Settings) -> list[pd.DataFrame]:
    if settings.preset not in PRESETS or settings.game != PRESETS[settings.preset].game:
        return []
    runs = sorted((RECORDED_DIRECTORY / "reference" / settings.preset).glob("seed*"))
    return [read_curve(run) for run in runs]
