"""Defers Ctrl-C, the stop button and SIGTERM until the trainer's state is consistent."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class DeferredSignals:
    """A context that collects signals in `received`. On exit, the first has its usual effect."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._is_interruptible = False

    def __enter__(self) -> Self:
        is_main_thread = threading.current_thread() is threading.main_thread()
        self._previous_handlers = {
            number: signal.signal(number, self._handle_signal)
            for number in (signal.SIGINT, signal.SIGTERM)
            # Other threads get no signals, and a shell's background job must ignore Ctrl-C.
            if is_main_thread and signal.getsignal(number) != signal.SIG_IGN
        }
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        if self.received and (error_type is None or issubclass(error_type, KeyboardInterrupt)):
            signal.raise_signal(self.received[0])

    @contextmanager
    def allow_interrupts(self) -> Iterator[None]:
        """For long work that changes no training state: a signal raises KeyboardInterrupt."""
        self._is_interruptible = True
        try:
            yield
        finally:
            self._is_interruptible = False

    def _handle_signal(self, number: int, _: object) -> None:
        self.received.append(number)
        if self._is_interruptible:
            self._is_interruptible = False
            raise KeyboardInterrupt
