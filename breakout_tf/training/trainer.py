"""The training loop: act, step the environments while learning, and store the transitions."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from breakout_tf.agents import get_agent_class
from breakout_tf.agents.base import Decision, Update
from breakout_tf.config.settings import Settings
from breakout_tf.envs import Outcome, VectorEnv, make_games
from breakout_tf.errors import BreakoutError
from breakout_tf.inference.policy import Policy
from breakout_tf.models.network import clone_model, get_architecture
from breakout_tf.storage.history import HISTORY_DTYPE, History
from breakout_tf.training.callbacks import Callback
from breakout_tf.training.signals import DeferredSignals


class DivergenceError(BreakoutError):
    """The loss or the weights are NaN or infinite, so the state must not be saved."""


class StepResult(NamedTuple):
    states: np.ndarray
    decision: Decision
    outcome: Outcome
    updates: list[Update]


class TrainingLoop:
    """An agent, its environments and its history. Files and displays are callbacks."""

    def __init__(self, settings: Settings) -> None:
        self.rng = np.random.default_rng(settings.seed)
        self.agent = get_agent_class(settings)(settings, self.rng)
        self.envs: VectorEnv | None = None
        self.episodes = History()
        self.evaluations: list[dict[str, Any]] = []  # From the Evaluate callback.
        self.seconds = 0.0  # Of training, over all processes that resumed the run.
        self.mean_loss = self.mean_q = math.nan  # Exponential moving averages.
        self.stop_training = False  # A callback sets it, as in Keras.
        self._signals = DeferredSignals()
        self._clock_time = 0.0

    @property
    def settings(self) -> Settings:
        return self.agent.settings

    @property
    def steps(self) -> int:
        """Steps so far, over all environments."""
        return int(self.agent.memory.added)

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent."""
        return self.settings.compute_progress(self.steps, self.seconds, len(self.episodes))

    @property
    def history(self) -> pd.DataFrame:
        """A row for each episode."""
        return self.episodes.to_frame()

    @property
    def policy(self) -> Policy:
        """A copy of the current agent, to evaluate, watch or export."""
        self.agent.wait_for_update()
        model = self.agent.model
        return Policy(self.settings, clone_model(model, get_architecture(model)))

    def save(self) -> None:
        """Write a checkpoint. The loop alone has no run directory, so this does nothing."""

    def run_until(self, end_step: int | None, callbacks: Iterable[Callback]) -> None:
        """Train to `end_step` or, if it is None, to the end of the budget."""

        def is_finished() -> bool:
            return self.progress >= 1 if end_step is None else self.steps >= end_step

        if not is_finished():
            self.start_envs()  # Interruptible, because there is nothing to save yet.
        callbacks = list(callbacks)
        self.stop_training, self._signals = False, DeferredSignals()
        with self._signals, ExitStack() as stack:
            for callback in callbacks:
                callback.trainer = self
                callback.on_train_begin(self._make_logs())
                stack.callback(lambda c=callback: c.on_train_end(self._make_logs()))  # type: ignore[misc]
            while not (self.is_interrupted or self.stop_training or is_finished()):
                self.run_step(callbacks)
            self.agent.wait_for_update()

    @property
    def is_interrupted(self) -> bool:
        return bool(self._signals.received)

    def run_step(self, callbacks: list[Callback]) -> StepResult:
        """One step of every environment."""
        envs, agent, progress = self.start_envs(), self.agent, self.progress
        self._clock_time = time.perf_counter()
        states, frames, first = envs.states, envs.frames, envs.first
        decision = agent.act(states, progress)
        envs.send(decision.actions)
        try:
            updates = agent.learn(progress)  # Emulators run meanwhile, in their own threads.
        finally:
            outcome = envs.receive()
            transition = frames, decision.actions, outcome.rewards, outcome.terminal, first
            agent.memory.add(*transition, decision.values, decision.action_outputs)
            self.mean_q = _update_average(self.mean_q, float(decision.values.mean()))
        self._record_updates(updates)
        self._advance_clock()
        episodes = self._record_episodes(outcome, decision.exploration_rate)
        logs = self._make_logs() | {
            "epsilon": decision.exploration_rate,
            "actions": decision.actions,
        }
        for callback in callbacks:
            for index, row in episodes.items():
                callback.on_episode_end(index, row)
            callback.on_step_end(self.steps, logs)
        self._advance_clock()
        return StepResult(states, decision, outcome, updates)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """For a callback's long work: it is not training time, and Ctrl-C interrupts it."""
        try:
            with self._signals.allow_interrupts():
                yield
        finally:
            self._clock_time = time.perf_counter()

    def start_envs(self) -> VectorEnv:
        """They are created on first use, because emulators take seconds to load."""
        if self.envs is None:
            settings = self.settings
            # Not from the run's generator, so that an interrupted start leaves it unchanged.
            seed = np.random.default_rng([self.steps, settings.seed]).integers(2**31)
            self.envs = make_games(
                settings.game,
                settings.parallel_games,
                int(seed),
                simulator=settings.is_enabled("simulator"),
                coarse=settings.coarse,
                sticky=settings.sticky,
                sticky_fraction=settings.sticky_fraction,
            )
        return self.envs

    def _advance_clock(self) -> None:
        previous_time, self._clock_time = self._clock_time, time.perf_counter()
        self.seconds += self._clock_time - previous_time

    def _make_logs(self) -> dict[str, Any]:
        return {
            "step": self.steps,
            "seconds": self.seconds,
            "loss": self.mean_loss,
            "mean_q": self.mean_q,
        }

    def _record_updates(self, updates: list[Update]) -> None:
        for update in updates:
            if not math.isfinite(update.loss):
                raise DivergenceError("loss")
            self.mean_loss = _update_average(self.mean_loss, update.loss)

    def _record_episodes(self, outcome: Outcome, epsilon: float) -> dict[int, dict[str, Any]]:
        """The new rows of the history, by their index."""
        rows = {}
        for env in np.flatnonzero(outcome.over):
            result = (x[env].item() for x in (outcome.scores, outcome.lengths, outcome.truncated))
            statistics = (float(f"{x:.4g}") for x in (epsilon, self.mean_loss, self.mean_q))
            row = (self.steps, round(self.seconds, 2), *result, *statistics)
            rows[len(self.episodes)] = dict(zip(HISTORY_DTYPE.names or (), row, strict=True))
            self.episodes.append(row)
        return rows


def _update_average(average: float, value: float) -> float:
    return value if math.isnan(average) else 0.97 * average + 0.03 * value
