"""How a setting is declared, and how its value is validated."""

from collections.abc import Callable
from dataclasses import Field, field
from typing import Any, NamedTuple

from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.errors import BreakoutError, make_unknown_name_error, validate_number


class Condition(NamedTuple):
    """When a setting has an effect."""

    description: str
    is_met: Callable[[Any], object]


def define_setting(
    default: Any,
    description: str,
    kind: Any,
    low: float = 0,
    high: float = 1e12,
    *,
    needs: Condition | None = None,
) -> Any:
    """`kind` is bool, int, float, str, a tuple of choices, or the name of a Keras base class."""
    metadata = {"description": description, "kind": kind, "range": (low, high), "needs": needs}
    return field(default=default, metadata=metadata)


def validate_setting(setting: Field, value: Any) -> Any:
    """`value` as the setting's type."""
    name, kind = setting.name, setting.metadata["kind"]
    if kind in (int, float):
        return validate_number(name, value, kind, *setting.metadata["range"])
    if isinstance(kind, str):
        return _validate_keras_object(name, value, kind)
    if isinstance(kind, tuple):
        if value not in kind:
            raise make_unknown_name_error(name, value, kind)
    elif not isinstance(value, kind):
        expected = "true or false" if kind is bool else "a string"
        raise BreakoutError(f"{name} must be {expected}, not {value!r}.")
    return value


def _validate_keras_object(name: str, value: Any, class_name: str) -> KerasSpec | None:
    if value is None or isinstance(value, KerasSpec):
        return value
    if isinstance(value, dict) and {"class_name", "config"} <= value.keys():
        return KerasSpec(value)
    from breakout_tf.backend import keras

    if not isinstance(value, getattr(keras, class_name)):
        raise BreakoutError(f"{name} must be an instance of keras.{class_name}, not {value!r}.")
    return KerasSpec.from_object(value)
