"""The package's exceptions, and validation of user input."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Real
from typing import Any


class BreakoutError(ValueError):
    """Invalid input or an unusable file. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows this instead of a traceback."""
        return [f"BreakoutError: {self}"]


class Interrupt(KeyboardInterrupt):
    """An interrupt that was handled cleanly. It still stops a script, or Jupyter's Run All."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


@contextmanager
def translate_interrupt(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupt(message) from None


def make_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> BreakoutError:
    valid_names = list(valid_names)
    matches = get_close_matches(str(name).lower(), valid_names, n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(valid_names)}."
    return BreakoutError(f"Unknown {kind} {name!r}. {hint}")


def validate_number(name: str, value: Any, kind: type, low: float, high: float = 1e15) -> Any:
    """`value` as an int or a float in [`low`, `high`]. 1e6 counts as a whole number."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and low <= value <= high and (kind is float or value == math.floor(value)):
        return kind(value)
    noun = "a whole number" if kind is int else "a number"
    raise BreakoutError(f"{name} must be {noun} from {low:g} to {high:,.10g}, not {value!r}.")
