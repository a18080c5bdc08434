"""Progress during training: a live plot in a notebook, and a bar in a terminal."""

import math
import sys
import time
from collections import deque

from tqdm import tqdm

from breakout_tf.storage.history import MEAN_WINDOW
from breakout_tf.training.callbacks import Callback, Logs

MAX_DRAWING_FRACTION = 0.02  # Of the time. A slow plot is redrawn less often.
RATE_WINDOW_SECONDS = 60


class ProgressDisplay(Callback):
    """`end_step` is where this call of `train` ends, or None for the end of the budget."""

    period_seconds: float

    def __init__(self, end_step: int | None) -> None:
        self.end_step = end_step
        self._samples: deque[tuple[float, int]] = deque()  # Recent (seconds, steps).

    def on_train_begin(self, logs: Logs) -> None:
        self._start_step, self._start_seconds = logs["step"], logs["seconds"]
        self._draw_time = time.monotonic() + 1

    def on_step_end(self, step: int, logs: Logs) -> None:
        self._record_sample(step, logs)
        if (start_time := time.monotonic()) >= self._draw_time:
            self.draw()
            duration = time.monotonic() - start_time
            self._draw_time = start_time + max(self.period_seconds, duration / MAX_DRAWING_FRACTION)

    def on_train_end(self, logs: Logs) -> None:
        self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def get_fraction_done(self) -> float:
        if self.end_step is None:
            return self.trainer.progress
        return min(
            1, (self.trainer.steps - self._start_step) / max(self.end_step - self._start_step, 1)
        )

    def estimate_remaining_seconds(self) -> float | None:
        """None while it is unknown: before learning starts, and for a budget in episodes."""
        trainer, settings = self.trainer, self.trainer.settings
        if self.get_fraction_done() >= 1:
            return 0
        if self.end_step is None and settings.minutes:
            return 60 * settings.minutes - trainer.seconds
        end_step = self.end_step or settings.steps
        if not end_step or len(self._samples) < 2:
            return None
        (first_seconds, first_step), (last_seconds, last_step) = self._samples[0], self._samples[-1]
        return (
            (end_step - trainer.steps) * (last_seconds - first_seconds) / (last_step - first_step)
        )

    def format_summary(self) -> str:
        trainer = self.trainer
        parts = [f"{trainer.steps:,} steps"]
        if len(trainer.episodes):
            parts.append(f"score {trainer.episodes.rows['score'][-MEAN_WINDOW:].mean():.1f}")
        if trainer.settings.algorithm == "dqn" and trainer.steps < trainer.settings.warmup:
            parts.append("filling the replay memory")
        if seconds := trainer.seconds - self._start_seconds:
            parts.append(f"{(trainer.steps - self._start_step) / seconds:,.0f} steps/s")
        if (remaining_seconds := self.estimate_remaining_seconds()) is not None:
            parts.append(f"ETA {tqdm.format_interval(remaining_seconds)}")
        return ", ".join(parts)

    def _record_sample(self, step: int, logs: Logs) -> None:
        """The rate counts only steps with learning, since those of the warmup are much faster."""
        samples, seconds = self._samples, logs["seconds"]
        if not math.isnan(logs["loss"]) and (not samples or seconds - samples[-1][0] >= 0.25):
            samples.append((seconds, step))
            if seconds - samples[0][0] > RATE_WINDOW_SECONDS and len(samples) > 2:
                samples.popleft()


class ProgressBar(ProgressDisplay):
    def on_train_begin(self, logs: Logs) -> None:
        super().on_train_begin(logs)
        self.period_seconds = 0.5 if sys.stderr.isatty() else 10  # Keeps log files short.
        self._bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:20}| {desc}")

    def on_train_end(self, logs: Logs) -> None:
        super().on_train_end(logs)
        self._bar.close()

    def draw(self) -> None:
        self._bar.n = self.get_fraction_done()
        self._bar.set_description_str(self.format_summary())


class LivePlot(ProgressDisplay):
    """One output, updated in place: prints remain, and the notebook stores only the last image."""

    period_seconds = 2.0

    def on_train_begin(self, logs: Logs) -> None:
        from IPython.display import display

        from breakout_tf.visualization.curves import TrainingFigure

        super().on_train_begin(logs)
        self._figure = TrainingFigure(self.trainer.settings)
        self._handle = display(self._make_mime_bundle(), raw=True, display_id=True)

    def draw(self) -> None:
        self._handle.update(self._make_mime_bundle(), raw=True)

    def _make_mime_bundle(self) -> dict:
        trainer, summary = self.trainer, self.format_summary()
        image = self._figure.render(
            trainer.episodes.rows, trainer.evaluations, trainer.steps, summary
        )
        return {"image/png": image, "text/plain": summary}


def make_progress_display(end_step: int | None) -> ProgressDisplay:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return (LivePlot if hasattr(shell, "kernel") else ProgressBar)(end_step)
