"""Settings as JSON: a run's settings.json, and an export's agent.json."""

import json
from pathlib import Path
from typing import Any

from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import BUDGETS, Settings
from breakout_tf.errors import BreakoutError, make_unknown_name_error
from breakout_tf.storage.atomic_write import open_atomic
from breakout_tf.storage.migrations import FORMAT, migrate_settings, validate_format


def serialize_settings(settings: Settings) -> dict[str, Any]:
    return {
        name: value.config if isinstance(value, KerasSpec) else value
        for name, value in vars(settings).items()
    }


def write_settings(path: Path, settings: Settings) -> None:
    with open_atomic(path) as file:
        values = {"format": FORMAT, **serialize_settings(settings)}
        file.write(json.dumps(values, indent=2).encode() + b"\n")


def read_settings(path: Path) -> Settings:
    return read_settings_and_notices(path)[0]


def read_settings_and_notices(path: Path) -> tuple[Settings, list[str]]:
    """The notices say what the migration from an older format changed."""
    try:
        values: Any = json.loads(path.read_bytes(), object_pairs_hook=_reject_duplicate_keys)
        if not isinstance(values, dict):
            raise BreakoutError("Expected settings between { and }.")
        values, notices = migrate_settings(values, validate_format(values.pop("format", None)))
        names = vars(Settings()).keys()
        if unknown_keys := values.keys() - names:
            raise make_unknown_name_error("setting", min(unknown_keys), names)
        if missing_keys := names - values.keys() - set(BUDGETS):
            raise BreakoutError(f"The setting {min(missing_keys)!r} is missing.")
        values = dict.fromkeys(BUDGETS) | values
        return Settings(**values), notices
    except json.JSONDecodeError as error:
        raise BreakoutError(
            f"{path} is not valid JSON at line {error.lineno}: {error.msg}. JSON allows no "
            "comments, no comma before } and no decimal commas."
        ) from error
    except (OSError, ValueError, RecursionError) as error:
        raise BreakoutError(f"Cannot use {path}: {error}") from error


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs:
        if repr(values[name]) != repr(value):
            raise BreakoutError(f"{name!r} is both {value!r} and {values[name]!r}. Remove one.")
    return values
