"""Runs as curves and a table, with each seed visible."""

import base64
import html
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import bootstrap

from breakout_tf.config.presets import describe_settings, format_command, format_options
from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError
from breakout_tf.storage.atomic_write import PathLike, resolve_path
from breakout_tf.storage.checkpoint import open_checkpoint
from breakout_tf.storage.history import HUMAN_SCORE, MEAN_WINDOW, compute_running_mean, read_curve
from breakout_tf.storage.run_directory import CHECKPOINT_FILENAME, SETTINGS_FILENAME
from breakout_tf.storage.settings_file import read_settings
from breakout_tf.visualization import figures

MIN_SEEDS = 5  # With fewer, a bootstrap interval is far too narrow.
# Without a checkpoint, a run is finished if its last episode is this far into the budget.
MIN_FINAL_PROGRESS = 0.95


@dataclass
class Group:
    """Runs that differ only in their seed."""

    name: str
    settings: Settings  # Of any one of them.
    histories: dict[int, pd.DataFrame] = field(default_factory=dict)  # By seed.
    is_finished: bool = True

    @property
    def final_scores(self) -> np.ndarray:
        return np.array([compute_running_mean(curve).iloc[-1] for curve in self.histories.values()])


class Comparison:
    """`table` is a DataFrame and `figure()` draws the curves. A notebook shows both."""

    def __init__(self, groups: list[Group]) -> None:
        self.groups = sorted(groups, key=lambda g: (not g.is_finished, -g.final_scores.mean()))
        self.table = pd.DataFrame(map(self._make_row, self.groups)).set_index("name")

    def figure(self) -> Figure:
        figure = Figure(figsize=(11, 4), dpi=80, layout="constrained")
        panels = dict(zip(("step", "seconds"), figure.subplots(1, 2, sharey=True), strict=True))
        for column, axes in panels.items():
            for index, group in enumerate(self.groups):
                curves = [(h[column], compute_running_mean(h)) for h in group.histories.values()]
                for curve in curves:
                    axes.plot(*curve, color=f"C{index}", linewidth=0.7, alpha=0.45)
                grid = np.linspace(0, min(x.iloc[-1] for x, _ in curves), 200)
                mean = np.mean([np.interp(grid, *curve) for curve in curves], axis=0)
                axes.plot(grid, mean, color=f"C{index}", linewidth=2, label="group")
            is_in_range = self.table["score"].max() > HUMAN_SCORE / 2  # Or it flattens the curves.
            if is_in_range and all(group.settings.game == "atari" for group in self.groups):
                figures.draw_human_score(axes)
            axes.set_xlabel("steps" if column == "step" else "seconds of training")
        figures.style_axes(panels["step"], f"Score, mean of {MEAN_WINDOW} episodes", steps=True)
        figures.style_axes(panels["seconds"], "Thin: one seed. Thick: their mean")
        # Set afterwards, because Matplotlib hides a label that starts with _ and parses one with $.
        texts = panels["step"].legend(fontsize=8, frameon=False).get_texts()
        for text, group in zip(texts, self.groups, strict=False):
            text.set(text=group.name, parse_math=False)
        return figure

    def __repr__(self) -> str:
        return self.table.drop(columns="command").to_string()

    def _repr_html_(self) -> str:
        commands = "\n".join(
            f"{name}: {command}" for name, command in self.table["command"].items()
        )
        table = self.table.drop(columns="command").to_html(na_rep="")
        data = base64.b64encode(figures.encode_png(self.figure())).decode()
        image = f'<img alt="Score curves" src="data:image/png;base64,{data}">'
        return f"{image}{table}<pre>{html.escape(commands)}</pre>"

    def _make_row(self, group: Group) -> dict:
        scores, best_scores = group.final_scores, self.groups[0].final_scores
        low, high = _compute_interval(scores) if len(scores) > 1 else (np.nan, np.nan)
        if not group.is_finished:
            verdict = "unfinished"
        elif min(len(scores), len(best_scores)) < MIN_SEEDS:
            verdict = "too few seeds to tell"
        elif group is self.groups[0]:
            verdict = "highest mean"
        else:
            is_lower = _compute_interval(best_scores, scores)[0] > 0
            verdict = "lower" if is_lower else "no clear difference"
        return {
            "name": group.name,
            "score": round(scores.mean(), 1),
            "low": round(low, 1),
            "high": round(high, 1),
            "seeds": ", ".join(map(str, group.histories)),
            "by seed": ", ".join(f"{score:.1f}" for score in scores),
            "steps": round(np.mean([curve["step"].iloc[-1] for curve in group.histories.values()])),
            "verdict": verdict,
            "command": format_command(group.settings),
        }


def compare(*directories: PathLike | Iterable[PathLike]) -> Comparison:
    """Compare every run in or below `directories`, by the mean score of its last episodes."""
    groups: dict[tuple[str, ...], Group] = {}
    for run in _find_runs(directories):
        settings, curve = read_settings(run / SETTINGS_FILENAME), read_curve(run)
        if curve.empty:
            raise BreakoutError(f"{run} has no finished episode yet. Train it for longer.")
        name = (
            run.parent.name if run.name == f"seed{settings.seed}" else describe_settings(settings)
        )
        group = groups.setdefault(_get_group_key(settings), Group(name, settings))
        if settings.seed in group.histories:
            raise BreakoutError(
                f"{run} repeats the settings and the seed of another run, and would count twice. "
                "Leave one of them out."
            )
        group.histories[settings.seed] = curve
        group.is_finished &= _is_finished(run, settings, curve)
    return Comparison([_disambiguate_name(group, groups.values()) for group in groups.values()])


def _get_group_key(settings: Settings) -> tuple[str, ...]:
    return settings.preset, *format_options(settings)


def _is_finished(run: Path, settings: Settings, curve: pd.DataFrame) -> bool:
    if not (run / CHECKPOINT_FILENAME).exists():
        steps, seconds, _ = curve.iloc[-1]
        return settings.compute_progress(steps, seconds, len(curve)) >= MIN_FINAL_PROGRESS
    with open_checkpoint(run / CHECKPOINT_FILENAME) as reader:
        steps, seconds, episodes = (reader.state[key] for key in ("steps", "seconds", "episodes"))
    return settings.compute_progress(steps, seconds, episodes) >= 1 and len(curve) >= episodes


def _disambiguate_name(group: Group, groups: Iterable[Group]) -> Group:
    """If other groups have its name, append the options that they do not all share."""
    keys = [_get_group_key(other.settings) for other in groups if other.name == group.name]
    distinct = [part for part in _get_group_key(group.settings) if not all(part in k for k in keys)]
    return replace(group, name=" ".join([group.name, *distinct]))


def _find_runs(directories: Iterable) -> list[Path]:
    runs = []
    for directory in directories:
        if isinstance(directory, Iterable) and not isinstance(directory, str):
            runs += _find_runs(directory)
        elif paths := sorted(resolve_path(directory).rglob(SETTINGS_FILENAME)):
            runs += [path.parent for path in paths]
        else:
            raise BreakoutError(f"There is no run in {directory}: it has no {SETTINGS_FILENAME}.")
    if not runs:
        raise BreakoutError("Name at least one run directory, or a sweep's directory.")
    return list(dict.fromkeys(runs))


def _compute_interval(*samples: np.ndarray) -> tuple[float, float]:
    """A 95% bootstrap interval, over seeds, for one mean or for the first minus the second."""

    def compute_statistic(first: np.ndarray, *second: np.ndarray, axis: int) -> np.ndarray:
        return first.mean(axis) - sum(sample.mean(axis) for sample in second)

    rng = np.random.default_rng(0)
    return bootstrap(samples, compute_statistic, method="percentile", rng=rng).confidence_interval
