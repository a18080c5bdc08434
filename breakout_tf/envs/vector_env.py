"""The interface of every environment: a batch of games that reset themselves and stack frames."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from breakout_tf.config.settings import FRAMES_PER_STATE, MAX_STICKY
from breakout_tf.envs import preprocessing
from breakout_tf.errors import BreakoutError, validate_number


class Outcome(NamedTuple):
    """One step of each environment."""

    rewards: np.ndarray  # Unclipped points.
    terminal: np.ndarray  # A life or the episode ended, so the return does not bootstrap.
    over: np.ndarray  # The episode terminated or was truncated. `states` shows the next one.
    truncated: np.ndarray  # The episode reached the time limit.
    scores: np.ndarray  # The episode's points, this step included.
    lengths: np.ndarray  # The episode's steps, this one included.


class VectorEnv(ABC):
    """`send` starts a step of every environment and `receive` finishes it."""

    ACTIONS: ClassVar[tuple[str, ...]]
    MIRRORED_ACTIONS: ClassVar[tuple[int, ...]]
    SCREEN_SHAPE: ClassVar[tuple[int, int, int]]
    CROPS: ClassVar[dict[bool, tuple[slice, slice]]]  # Of the downsampled screen, by `coarse`.
    PADDLE_ROW: ClassVar[int]  # Of the screen.
    PERFECT_SCORE: ClassVar[int]
    SERVE_STEPS: ClassVar[int] = 0  # FIRE replaces this many actions at the start of each life.
    MAX_STEPS: ClassVar[int]
    STEPS_PER_SECOND: ClassVar[int] = 15  # In real time.
    FRAMES_PER_STEP: ClassVar[int] = 4

    screens: np.ndarray  # The newest RGB screens, with `color`.

    def __init__(
        self,
        count: int,
        seed: int,
        *,
        coarse: bool = False,
        sticky: float = 0.0,
        sticky_fraction: float = 1.0,
        color: bool = False,
        every_frame: bool = False,
        max_steps: int | None = None,
    ) -> None:
        """`color` keeps `screens`. `every_frame` makes a step one frame, for human players."""
        self.count, self.coarse, self.color = count, coarse, color
        sticky_count = np.ceil(
            count * validate_number("sticky_fraction", sticky_fraction, float, 0, 1)
        )
        sticky = validate_number("sticky", sticky, float, 0, MAX_STICKY)
        self.sticky_probs = sticky * (np.arange(count) < sticky_count)
        self.frames_per_step = 1 if every_frame else self.FRAMES_PER_STEP
        self.max_frames = self.validate_max_steps(max_steps) * self.FRAMES_PER_STEP
        self.first = np.ones(count, bool)  # Which states begin an episode.
        self._scores, self._lengths = np.zeros((2, count), np.int64)
        self._is_pending = False
        self.frames = self._reset(np.random.default_rng(seed))  # The newest of each state.
        empty_states = np.empty((*self.frames.shape, FRAMES_PER_STATE), np.uint8)
        self.states = preprocessing.push_frames(empty_states, self.frames, self.first)

    @classmethod
    def get_frame_shape(cls, coarse: bool) -> tuple[int, int]:
        height, width = ((span.stop - span.start) // (1 + coarse) for span in cls.CROPS[coarse])
        return height, width

    @classmethod
    def validate_max_steps(cls, max_steps: int | None) -> int:
        if max_steps is None:
            return cls.MAX_STEPS
        return validate_number("max_steps", max_steps, int, 1, cls.MAX_STEPS)

    def step(self, actions: ArrayLike) -> Outcome:
        self.send(actions)
        return self.receive()

    def send(self, actions: ArrayLike) -> None:
        actions = self.validate_actions(actions)
        if self._is_pending:
            raise BreakoutError("A step is pending. Call receive() first.")
        self._is_pending = True
        self._send(actions)

    def validate_actions(self, actions: ArrayLike) -> np.ndarray:
        """On an invalid action the emulator would hang, and Ctrl-C would not interrupt it."""
        actions = np.asarray(actions)
        is_integer_vector = actions.shape == (self.count,) and actions.dtype.kind in "iu"
        if not (is_integer_vector and actions.min() >= 0 and actions.max() < len(self.ACTIONS)):
            raise BreakoutError(
                f"Invalid actions {actions}: expected {self.count} integers, one per environment, "
                f"each from {dict(enumerate(self.ACTIONS))}."
            )
        return actions.astype(np.int32)

    def receive(self) -> Outcome:
        if not self._is_pending:
            raise BreakoutError("No step is pending. Call send(actions) first.")
        self._is_pending = False
        self.frames, rewards, life_lost, terminated, truncated = self._receive()
        self.first = done = terminated | truncated
        self.states = preprocessing.push_frames(self.states, self.frames, done)
        scores, lengths = self._scores + rewards, self._lengths + 1
        self._scores, self._lengths = scores * ~done, lengths * ~done
        terminal = life_lost | terminated
        return Outcome(rewards, terminal, done, truncated & ~terminated, scores, lengths)

    def _crop(self, downsampled_screens: np.ndarray) -> np.ndarray:
        cropped = np.ascontiguousarray(downsampled_screens[:, *self.CROPS[self.coarse]])
        return preprocessing.downsample_frames(cropped) if self.coarse else cropped

    def _send(self, actions: np.ndarray) -> None:
        """An environment without threads of its own does its work in `_receive`."""
        self._actions = actions

    @abstractmethod
    def _reset(self, rng: np.random.Generator) -> np.ndarray:
        """Create the games and return their first frames."""

    @abstractmethod
    def _receive(self) -> tuple[np.ndarray, ...]:
        """The frames and the rewards, then the masks life_lost, terminated and truncated."""


class AtariEnv(VectorEnv):
    """What the emulator and the simulator share: five lives, each served by a forced FIRE."""

    ACTIONS = ("NOOP", "FIRE", "RIGHT", "LEFT")
    MIRRORED_ACTIONS = (0, 1, 3, 2)
    SCREEN_SHAPE = (210, 160, 3)
    CROPS = {False: np.s_[16:98, 4:76], True: np.s_[16:100, 4:76]}  # noqa: RUF012
    PADDLE_ROW = 190
    PERFECT_SCORE = 864
    SERVE_STEPS = 2  # Sticky actions can drop one press.
    # After 65,536 frames the cartridge removes the ball and shows a screen saver. The emulator
    # reports no termination, and would continue to its own limit of 108,000 frames.
    MAX_STEPS = 16_384
    MAX_NOOP_FRAMES = 30

    def __init__(self, count: int, seed: int, **options: Any) -> None:
        self.life_steps = np.zeros(count, np.int64)  # Since each life began.
        super().__init__(count, seed, **options)

    def _force_serves(self, actions: np.ndarray) -> np.ndarray:
        return np.where(self.life_steps < self.SERVE_STEPS, self.ACTIONS.index("FIRE"), actions)

    def receive(self) -> Outcome:
        outcome = super().receive()
        self.life_steps += 1
        self.life_steps[outcome.terminal | outcome.over] = 0
        return outcome
