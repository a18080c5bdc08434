"""Paths and writes for which a crash or a wrong argument loses no data."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from breakout_tf.errors import BreakoutError

PARTIAL_SUFFIX = ".partial"
# File managers and Jupyter create these in directories that are otherwise empty.
IGNORED_FILENAMES = {".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints"}
RENAME_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)

type PathLike = str | os.PathLike[str]


class FileLockedError(BreakoutError):
    """A file cannot be replaced, as on Windows while another process has it open."""


def resolve_path(path: PathLike) -> Path:
    """Absolute, so that a notebook can change its working directory later."""
    if not isinstance(path, str | os.PathLike) or path == "":
        raise BreakoutError(f"Expected a path, not {path!r}.")
    try:
        return Path(path).expanduser().resolve()
    except (RuntimeError, ValueError) as error:
        raise BreakoutError(
            f"Invalid path {str(path)!r}: {error} A path in your home directory starts with ~/."
        ) from error


def claim_directory(directory: Path, marker: str, kind: str, ignored: tuple[str, ...] = ()) -> None:
    """Create `directory`, unless it has other contents than a `kind`, which has a file `marker`."""
    advice = f"Name a new or empty directory for the {kind}."
    with translate_os_errors(directory):
        if directory.is_file():
            raise BreakoutError(f"{directory} is a file. {advice}")
        directory.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in directory.iterdir()} - IGNORED_FILENAMES - set(ignored)
    if names and marker not in names:
        raise BreakoutError(
            f"{directory} holds something else ({min(names)}), and no {marker}. {advice}"
        )


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BreakoutError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
            "Check the disk's free space and the directory's permissions, then try again."
        ) from error


@contextmanager
def open_atomic(path: Path, retry: bool = True) -> Iterator[IO[bytes]]:
    """A file that replaces `path` only once it is complete and flushed to the disk."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    with translate_os_errors(path):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            replace_file(partial, path, retry)
        finally:
            partial.unlink(missing_ok=True)


def replace_file(source: Path, destination: Path, retry: bool = True) -> None:
    for seconds in RENAME_RETRY_SECONDS if retry else ():
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(seconds)
    try:
        source.replace(destination)
    except PermissionError as error:
        raise FileLockedError(
            f"Cannot replace {destination}: another program has it open, or it is read-only. "
            "What was saved before is intact. Close that program and try again."
        ) from error
