"""The stored format's version, and how older settings become current ones."""

from typing import Any

from breakout_tf.errors import BreakoutError

FORMAT = 6
# The settings that each format added, with the values that leave an older agent unchanged.
ADDED_SETTINGS: dict[int, dict[str, Any]] = {
    3: {"life_penalty": 0.0},
    4: {"play_temperature": 0.0},
    6: {
        "simulator": False,
        "sticky_fraction": 1.0,
        "center_paddle": False,
        "input_frames": 4,
        "difference_gain": 4.0,
        "encoder": None,
        "patches": False,
        "async_updates": False,
        "optimizer": None,
        "window_size": 0,
    },
}
# Each removed setting's neutral value, and what happens to a run that had another.
REMOVED_SETTINGS: dict[str, tuple[Any, str]] = {
    "soft_end": (None, ""),
    "growth_steps": (None, ""),
    "growth": (1, "batch_size, update_every, trace_decay and life_penalty are now constant"),
    "rotate": (False, "transitions are now sampled at random"),
    "reward_power": (0, "rewards are now clipped to 1"),
    "patience": (0, "every action is now sampled at play_temperature"),
}


def validate_format(version: object) -> int:
    if isinstance(version, int) and version > FORMAT:
        raise BreakoutError(
            f"It has format {version}, which is newer than this release reads ({FORMAT}). "
            "Upgrade breakout-tf."
        )
    if not isinstance(version, int) or version < 1:
        raise BreakoutError(f'breakout-tf writes "format": {FORMAT}, and this has {version!r}.')
    return version


def migrate_settings(values: dict[str, Any], version: int) -> tuple[dict[str, Any], list[str]]:
    """The current format's values, and a notice for each removed setting that was in use."""
    if version == FORMAT:
        return values, []
    notices = [
        f"{name}={values[name]} is removed: {effect}"
        for name, (neutral, effect) in REMOVED_SETTINGS.items()
        if effect and values.get(name, neutral) != neutral
    ]
    migrated = {name: value for name, value in values.items() if name not in REMOVED_SETTINGS}
    for added_in, defaults in ADDED_SETTINGS.items():
        if added_in > version:
            migrated = defaults | migrated
    return migrated, notices
