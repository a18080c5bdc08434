"""Callbacks for `Trainer.train`, in the manner of Keras'."""

from pathlib import Path
from typing import Any

import numpy as np

from breakout_tf.backend import tf
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError, validate_number
from breakout_tf.inference.evaluation import evaluate, make_protocol
from breakout_tf.inference.export import claim_export_directory, is_export
from breakout_tf.storage.atomic_write import PathLike, resolve_path, translate_os_errors

type Logs = dict[str, Any]


class Callback:
    """Override any of the methods. Setting `self.trainer.stop_training = True` ends training.

    `logs` has `step`, `seconds`, and the moving averages `loss` and `mean_q`.
    """

    trainer: Any
    subdirectory = Path()  # A sweep sets it to <name>/seed<n>, to separate the runs' outputs.

    def on_train_begin(self, logs: Logs) -> None:
        pass

    def on_step_end(self, step: int, logs: Logs) -> None:
        """After each step of all the environments. `logs` also has `epsilon` and `actions`."""

    def on_episode_end(self, episode: int, logs: Logs) -> None:
        """`logs` is the episode's row of the history, and `episode` its index."""

    def on_train_end(self, logs: Logs) -> None:
        """It is called after an interrupt or an exception too."""


class PeriodicCallback(Callback):
    """Calls `on_period_end` at each multiple of `period_steps`."""

    def __init__(self, period_steps: int) -> None:
        self.period_steps = validate_number("period_steps", period_steps, int, 1)

    def on_step_end(self, step: int, logs: Logs) -> None:
        if step % self.period_steps < self.trainer.settings.parallel_games:
            self.on_period_end(step, logs)

    def on_period_end(self, step: int, logs: Logs) -> None:
        pass


class Evaluate(PeriodicCallback):
    """Scores the agent on the real game, and appends the result to `trainer.evaluations`.

    `options` are those of `evaluate`. The run's best agent so far is exported to
    `best_export_directory`. The end of the budget is evaluated too.
    """

    def __init__(
        self,
        period_steps: int = 1_000_000,
        games: int = 10,
        best_export_directory: PathLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__(period_steps)
        self.games, self.options = validate_number("games", games, int, 1, 100_000), options
        self.directory = (
            None if best_export_directory is None else resolve_path(best_export_directory)
        )

    def on_train_begin(self, logs: Logs) -> None:
        """Reject a wrong option or directory now, and not at the first evaluation."""
        self._protocol = vars(make_protocol(self.trainer.policy, **self.options))
        self._was_spent = self.trainer.progress >= 1
        if self.directory:
            claim_export_directory(self.directory / self.subdirectory)

    def on_step_end(self, step: int, logs: Logs) -> None:
        if not self._was_spent and self.trainer.progress >= 1:
            self._was_spent = True
            self.on_period_end(step, logs)
        else:
            super().on_step_end(step, logs)

    def on_period_end(self, step: int, logs: Logs) -> None:
        trainer = self.trainer
        with trainer.pause():
            policy = trainer.policy
            result = evaluate(policy, self.games, **self.options, show=False)
            is_best = self.directory is not None and result.mean > self._get_best_score(
                self.directory
            )
            if self.directory and is_best:
                policy.export(self.directory / self.subdirectory)
        trainer.evaluations.append({"step": step, **result.to_dict(), "exported": is_best})
        if is_best:
            trainer.save()  # After a crash, a worse agent must not replace this one.

    def _get_best_score(self, directory: Path) -> float:
        if not is_export(directory / self.subdirectory):
            return -np.inf
        evaluations = self.trainer.evaluations
        comparable = [
            e for e in evaluations if e["exported"] and self._protocol.items() <= e.items()
        ]
        return max((evaluation["mean"] for evaluation in comparable), default=-np.inf)


class TensorBoard(PeriodicCallback):
    """Logs each period's mean score, loss, value and action histogram, and the evaluations."""

    def __init__(self, log_dir: PathLike = "logs", period_steps: int = 10_000) -> None:
        super().__init__(period_steps)
        self.log_dir = resolve_path(log_dir)

    def on_train_begin(self, logs: Logs) -> None:
        directory = self.log_dir / self.subdirectory
        with translate_os_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
        try:
            self._writer = tf.summary.create_file_writer(str(directory))
        except tf.errors.OpError as error:
            raise BreakoutError(f"Cannot write {directory}: {error.message}") from error
        self._action_count = len(ENV_CLASSES[self.trainer.settings.game].ACTIONS)
        self._actions: list[np.ndarray] = []
        self._episode_count = len(self.trainer.episodes)
        self._evaluation_count = len(self.trainer.evaluations)

    def on_step_end(self, step: int, logs: Logs) -> None:
        self._actions.append(logs["actions"])
        self._epsilon = logs["epsilon"]
        super().on_step_end(step, logs)

    def on_period_end(self, step: int, logs: Logs) -> None:
        trainer = self.trainer
        scalars = {"loss": logs["loss"], "mean_q": logs["mean_q"], "epsilon": self._epsilon}
        if len(episodes := trainer.episodes.rows[self._episode_count :]):
            scalars |= {name: episodes[name].mean() for name in ("score", "length")}
        with self._writer.as_default(step):
            for name, value in scalars.items():
                if not np.isnan(value):
                    tf.summary.scalar(f"train/{name}", value)
            if self._actions:
                tf.summary.histogram(
                    "train/actions", np.concatenate(self._actions), buckets=self._action_count
                )
            for evaluation in trainer.evaluations[self._evaluation_count :]:
                tf.summary.scalar("evaluation/score", evaluation["mean"], evaluation["step"])
        self._actions = []
        self._episode_count, self._evaluation_count = (
            len(trainer.episodes),
            len(trainer.evaluations),
        )

    def on_train_end(self, logs: Logs) -> None:
        if self._actions or self._evaluation_count < len(self.trainer.evaluations):
            self.on_period_end(logs["step"], logs)
        self._writer.close()
