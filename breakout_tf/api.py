"""`Trainer`: the training loop with its run directory and its progress display."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError, Interrupt, validate_number
from breakout_tf.inference.loading import AgentLike, load_policy
from breakout_tf.models.network import get_architecture
from breakout_tf.storage.atomic_write import PathLike, resolve_path
from breakout_tf.storage.run_directory import is_run, read_saved_steps, resolve_settings
from breakout_tf.training import warm_start
from breakout_tf.training.callbacks import Callback
from breakout_tf.training.checkpointing import Checkpointer
from breakout_tf.training.signals import DeferredSignals
from breakout_tf.training.trainer import DivergenceError, TrainingLoop
from breakout_tf.visualization.progress import make_progress_display
from breakout_tf.visualization.step import Step

_open_trainers: "WeakValueDictionary[Path, Trainer]" = WeakValueDictionary()


class Trainer(TrainingLoop):
    """Trains one agent. With `run`, it saves checkpoints in that directory and resumes from them.

    `preset` is a name or `Settings`, and other keywords change settings: `seed=1`, `minutes=5`.
    A new run starts from the network, the weights and the settings of `initial_agent`, if given.
    """

    def __init__(
        self,
        preset: Settings | str | None = None,
        run: PathLike | None = None,
        *,
        initial_agent: AgentLike | None = None,
        **changes: Any,
    ) -> None:
        self.run = None if run is None else resolve_path(run)
        self._location = (
            "not saved, as it has no run directory" if run is None else f"saved in {run}"
        )
        self._checkpointer: Checkpointer | None = None
        self._is_closed = False
        self._excess_steps = 0  # Beyond those requested, because the environments step together.
        earlier = _open_trainers.get(self.run) if self.run else None
        if earlier and not is_run(self.run):  # The directory was deleted, to start again.
            earlier._release()
        elif earlier and not earlier._is_closed:
            earlier.save()
        is_new = not (self.run and read_saved_steps(self.run))
        initial_policy = (
            load_policy(initial_agent) if is_new and initial_agent is not None else None
        )
        if initial_policy:
            preset = warm_start.resolve_warm_start_settings(preset, changes, initial_policy)
        settings = resolve_settings(preset, changes, self.run)
        if earlier:  # A notebook cell that runs again.
            earlier._release()
        gc.collect()  # Earlier agents' replay memories are in TensorFlow's reference cycles.
        super().__init__(settings)
        if initial_policy:
            self.agent.set_architecture(get_architecture(initial_policy.model))
        if settings.optimizer:
            settings.optimizer.build()  # Raises before the run directory is created.
        if self.run:
            self._checkpointer = Checkpointer(self, self.run)
            _open_trainers[self.run] = self
        if initial_policy:
            warm_start.load_initial_weights(self.agent, initial_policy)
        if is_new and (initial_policy or settings.encoder):
            self.save()  # Their initial weights are not in settings.json.

    def step(self) -> Step:
        """Take one step in each environment, and return the first one's."""
        self._validate_open()
        envs, previous_update = self.start_envs(), self.agent.wait_for_update()
        with self._handle_divergence(), DeferredSignals():
            self._excess_steps = 0
            result = self.run_step([self._checkpointer] if self._checkpointer else [])
            update = self.agent.wait_for_update() or next(reversed(result.updates), None)
        return Step.from_result(result, envs, None if update is previous_update else update)

    def train(
        self,
        steps: int | None = None,
        *,
        minutes: float | None = None,
        episodes: int | None = None,
        show: bool = True,
        callbacks: Iterable[Callback] = (),
    ) -> None:
        """Train for `steps` more steps or, with no argument, until the budget is spent.

        `minutes` and `episodes` set the budget to that much more, so the schedules end with it.
        `show` gives a live plot in a notebook and a progress bar in a terminal.
        """
        self._validate_open()
        callbacks = validate_callbacks(callbacks)
        end_step = self._apply_limit(steps, minutes, episodes)
        if show and end_step is None and self.progress >= 1:
            print(
                f"The budget is spent at step {self.steps:,}. Give a larger one to train further."
            )
        if self._checkpointer:
            callbacks.insert(0, self._checkpointer)  # The first is the last to end.
        if show:
            callbacks.append(make_progress_display(end_step))
        try:
            with self._handle_divergence():
                self.run_until(end_step, callbacks)
        except KeyboardInterrupt:
            message = f"Stopped at step {self.steps:,} and {self._location}. Run it again to go on."
            raise Interrupt(message) from None
        finally:
            self._excess_steps = 0 if end_step is None else max(self.steps - end_step, 0)

    def save(self) -> None:
        """Write a checkpoint now, if there is a run directory. `train` does so by itself."""
        self._validate_open()
        if self._checkpointer:
            with self._handle_divergence():
                self._checkpointer.save()

    def close(self) -> None:
        """Save, and free the environments and the run directory. `history` and `policy` remain."""
        if not self._is_closed:
            self.save()
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Trainer {self.settings.preset}: {self.steps:,} steps, {self._location}>"

    def _apply_limit(
        self, steps: int | None, minutes: float | None, episodes: int | None
    ) -> int | None:
        """Extend the budget by `minutes` or `episodes`, or return the step at which to end."""
        if sum(limit is not None for limit in (steps, minutes, episodes)) > 1:
            raise BreakoutError("Give one of steps, minutes and episodes, not several.")
        if minutes is not None:
            total = self.seconds / 60 + validate_number("minutes", minutes, float, 1e-3)
            self.agent.settings = self.settings.replace(minutes=total)
        if episodes is not None:
            total = len(self.episodes) + validate_number("episodes", episodes, int, 1)
            self.agent.settings = self.settings.replace(episodes=total)
        if steps is None:
            return None
        return self.steps - self._excess_steps + validate_number("steps", steps, int, 0)

    @contextmanager
    def _handle_divergence(self) -> Iterator[None]:
        try:
            yield
        except DivergenceError as error:
            self._release()
            saved_steps = self._checkpointer and self._checkpointer.saved_steps
            raise BreakoutError(
                f"The {error} turned NaN or infinite at step {self.steps:,}, so training stopped. "
                + (f"The checkpoint of step {saved_steps:,} is kept. " if saved_steps else "")
                + "Try a lower learning_rate."
            ) from None

    def _release(self) -> None:
        self._is_closed, self.envs = True, None
        if self._checkpointer:
            self._checkpointer.close()

    def _validate_open(self) -> None:
        if self._is_closed:
            raise BreakoutError(
                "This trainer is closed: by close(), by an error, or by a newer trainer on its "
                "run directory. Make a new Trainer to go on."
            )


def validate_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    items = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for item in items:
        if not isinstance(item, Callback):
            raise BreakoutError(
                f"callbacks must be instances of bt.callbacks.Callback, not {item!r}."
            )
    return items
