"""The run directory: settings.json, history.csv and checkpoint.zip, with one writer at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from breakout_tf.config.presets import preset
from breakout_tf.config.settings import BUDGETS, Settings
from breakout_tf.errors import BreakoutError
from breakout_tf.storage import atomic_write
from breakout_tf.storage.checkpoint import CheckpointReader, open_checkpoint
from breakout_tf.storage.history import HISTORY_FILENAME, History
from breakout_tf.storage.settings_file import (
    read_settings,
    read_settings_and_notices,
    write_settings,
)

SETTINGS_FILENAME, CHECKPOINT_FILENAME, LOCK_FILENAME = (
    "settings.json",
    "checkpoint.zip",
    "run.lock",
)
MUTABLE_SETTINGS = (*BUDGETS, "checkpoint_seconds", "play_temperature")


def is_run(directory: Path | None) -> bool:
    return directory is not None and (directory / SETTINGS_FILENAME).is_file()


def has_saved_state(directory: Path) -> bool:
    """The history is written after the checkpoint, so a history alone means that one was lost."""
    return any((directory / name).exists() for name in (CHECKPOINT_FILENAME, HISTORY_FILENAME))


@contextmanager
def open_run_checkpoint(directory: Path) -> Iterator[CheckpointReader]:
    if not has_saved_state(directory):
        raise BreakoutError(
            f"The run in {directory} has no checkpoint yet. Training writes one every "
            "checkpoint_seconds and when it stops, so train first, or wait for the next one."
        )
    with open_checkpoint(directory / CHECKPOINT_FILENAME) as reader:
        yield reader


def read_saved_steps(directory: Path) -> int:
    if not (is_run(directory) and has_saved_state(directory)):
        return 0
    with open_run_checkpoint(directory) as reader:
        return reader.state["steps"]


def resolve_settings(
    requested: Settings | str | None, changes: dict[str, Any], directory: Path | None
) -> Settings:
    """For an existing run, unnamed settings come from the run, and named ones must match it."""
    if directory is None or not is_run(directory):
        if isinstance(requested, Settings):
            return requested.replace(**changes)
        return preset("fast" if requested is None else requested, **changes)
    stored = read_settings(directory / SETTINGS_FILENAME)
    if isinstance(requested, Settings):
        settings = requested.replace(**changes)
    else:
        name = {} if requested is None else {"preset": preset(requested).preset}
        settings = stored.replace(**name, **changes)
    differences = [
        f"{name} is {getattr(stored, name)!r}, not {value!r}"
        for name, value in vars(settings).items()
        if name not in MUTABLE_SETTINGS and value != getattr(stored, name)
    ]
    if differences:
        raise BreakoutError(
            f"The run in {directory} has other settings: its {'; '.join(differences[:4])}. "
            "Leave those out to resume it, or name a new run directory."
        )
    return settings


class RunDirectory:
    """Holds the directory's lock until `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        ignored = LOCK_FILENAME, SETTINGS_FILENAME + atomic_write.PARTIAL_SUFFIX
        atomic_write.claim_directory(path, SETTINGS_FILENAME, "run", ignored)
        self.stored_settings: Settings | None = None
        self._notices: list[str] = []
        if is_run(path):
            self.stored_settings, self._notices = read_settings_and_notices(
                path / SETTINGS_FILENAME
            )
        self._lock = filelock.FileLock(path / LOCK_FILENAME, thread_local=False)
        with atomic_write.translate_os_errors(path):
            try:
                self._lock.acquire(timeout=0)
            except filelock.Timeout:
                raise BreakoutError(
                    f"Another process is using the run in {path}. Stop it, or call close() on its "
                    f"trainer, or name another directory. If none is, delete {LOCK_FILENAME}."
                ) from None

    def write_settings(self, settings: Settings) -> None:
        """Only if the trainer changed them, so that a manual edit is kept."""
        if settings != self.stored_settings or self._notices:
            write_settings(self.path / SETTINGS_FILENAME, settings)
            self.stored_settings = settings
        if notices := self._notices:
            self._notices = []
            message = f"The run in {self.path} is from an older release. {'; '.join(notices)}."
            warnings.warn(message, stacklevel=2)

    def write_history(self, history: History) -> None:
        """A copy of the checkpoint's history, so a spreadsheet that locks it only delays it."""
        path = self.path / HISTORY_FILENAME
        with suppress(atomic_write.FileLockedError), atomic_write.open_atomic(path, False) as file:
            file.write(history.to_csv())

    def close(self) -> None:
        self._lock.release()
