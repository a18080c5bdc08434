"""The callback that saves a trainer in its run directory, and restores it from there."""

import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from breakout_tf.agents.variants import compute_code_digest
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import Settings
from breakout_tf.envs import SimulatorEnv
from breakout_tf.models.network import find_custom_architecture
from breakout_tf.storage.atomic_write import FileLockedError
from breakout_tf.storage.checkpoint import name_variables, write_checkpoint
from breakout_tf.storage.run_directory import (
    CHECKPOINT_FILENAME,
    RunDirectory,
    has_saved_state,
    open_run_checkpoint,
)
from breakout_tf.training.callbacks import Callback, Logs
from breakout_tf.training.trainer import DivergenceError, TrainingLoop


class Checkpointer(Callback):
    """Holds the run directory's lock until `close`."""

    trainer: TrainingLoop

    def __init__(self, trainer: TrainingLoop, path: Path) -> None:
        self.trainer, self.directory = trainer, RunDirectory(path)
        self.saved_steps, self._save_time = 0, time.monotonic()
        self._saved_digest: int | None = None
        self._spent_budget: dict[str, float] = {}
        self._code_digest = compute_code_digest(type(trainer.agent))
        try:
            if has_saved_state(path):
                self._restore()
            self.directory.write_settings(self._get_settings_to_store())
        except BaseException:
            self.close()
            raise

    def on_step_end(self, step: int, logs: Logs) -> None:
        if time.monotonic() - self._save_time >= self.trainer.settings.checkpoint_seconds:
            with suppress(FileLockedError):  # A reader has the file open. The next one is due soon.
                self.save()
            self._save_time = time.monotonic()

    def on_train_end(self, logs: Logs) -> None:
        if not isinstance(sys.exception(), DivergenceError):
            self.save()

    def save(self) -> None:
        trainer = self.trainer
        trainer.agent.wait_for_update()
        settings = self._get_settings_to_store()
        self.directory.write_settings(settings)
        variables = [np.asarray(x) for x in name_variables(trainer.agent.variables()).values()]
        if not all(np.isfinite(values).all() for values in variables):
            raise DivergenceError("weights")
        if (digest := self._compute_digest()) != self._saved_digest:
            state = {
                "steps": trainer.steps,
                "seconds": trainer.seconds,
                "episodes": len(trainer.episodes),
                "random_state": trainer.rng.bit_generator.state,
                "evaluations": trainer.evaluations,
                "architecture": self._architecture and self._architecture.config,
                "code_digest": self._code_digest,
            }
            if simulator := self._get_simulator():
                state["simulator_random_state"] = simulator.rng.bit_generator.state
            arrays = self.get_arrays() | {"history": trainer.episodes.rows}
            write_checkpoint(self.directory.path / CHECKPOINT_FILENAME, settings, state, arrays)
            self.saved_steps, self._saved_digest = trainer.steps, digest
        self.directory.write_history(trainer.episodes)

    def close(self) -> None:
        self.directory.close()

    def get_arrays(self) -> dict[str, Any]:
        agent = self.trainer.agent
        groups = {"memory": agent.memory.get_arrays()}
        if simulator := self._get_simulator():  # Only then can a run resume exactly.
            groups |= {"simulator": simulator.get_arrays(), "rollout": agent.get_rollout_arrays()}
        return name_variables(agent.variables()) | {
            f"{group}/{name}": array
            for group, arrays in groups.items()
            for name, array in arrays.items()
        }

    @cached_property
    def _architecture(self) -> KerasSpec | None:
        return find_custom_architecture(self.trainer.agent.model, self.trainer.settings)

    def _restore(self) -> None:
        trainer = self.trainer
        with open_run_checkpoint(self.directory.path) as reader:
            reader.validate_settings(trainer.settings)
            state = reader.state
            if config := state.get("architecture"):
                trainer.agent.set_architecture(KerasSpec(config))
            reader.restore_arrays(self.get_arrays())
            trainer.episodes, trainer.seconds = reader.read_history(), state["seconds"]
            trainer.evaluations = state.get("evaluations", [])
            trainer.rng.bit_generator.state = state["random_state"]
            if simulator := self._get_simulator():
                simulator.rng.bit_generator.state = state["simulator_random_state"]
        self._code_digest = state.get("code_digest", self._code_digest)
        self.saved_steps = trainer.steps
        self._saved_digest = self._compute_digest()
        if trainer.progress >= 1:
            self._spent_budget = trainer.settings.budget
        self.directory.write_history(trainer.episodes)

    def _get_simulator(self) -> SimulatorEnv | None:
        envs = self.trainer.settings.is_enabled("simulator") and self.trainer.start_envs()
        return envs if isinstance(envs, SimulatorEnv) else None

    def _get_settings_to_store(self) -> Settings:
        """A budget that was spent before it was given does not replace the stored one."""
        settings, stored = self.trainer.settings, self.directory.stored_settings
        if stored and settings.budget == self._spent_budget:
            return settings.replace(**stored.budget)
        return settings

    def _compute_digest(self) -> int:
        """It changes with a step, an evaluation, or a direct change to the weights."""
        trainer = self.trainer
        variables = name_variables(trainer.agent.variables()).values()
        contents = (np.asarray(variable).tobytes() for variable in variables)
        return hash((trainer.steps, len(trainer.evaluations), *contents))
