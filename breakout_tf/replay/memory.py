"""The replay memory: a ring buffer of transitions that stores each frame once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from breakout_tf.config.settings import FRAMES_PER_STATE
from breakout_tf.envs.preprocessing import gather_states
from breakout_tf.errors import BreakoutError, validate_number
from breakout_tf.replay.samplers import UniformSampler
from breakout_tf.resources import get_available_memory

PREVIOUS_FRAMES = FRAMES_PER_STATE - 1


@dataclass
class Trajectories:
    """Transitions without their states, each with the `n_step` steps that start at it."""

    slots: np.ndarray  # (batch,) indices in the memory.
    actions: np.ndarray  # (batch,)
    rewards: np.ndarray  # (batch, n_step)
    terminal: np.ndarray  # (batch, n_step)
    lengths: np.ndarray  # (batch,) how many of the steps are consecutive.
    next_slots: np.ndarray  # (batch,) the index of the state after those steps.
    values: np.ndarray  # (batch, n_step + 1) each state's value, recorded while acting.
    action_outputs: np.ndarray  # (batch,) the action's Q-value or log-probability while acting.


@dataclass
class Batch(Trajectories):
    states: np.ndarray  # (batch, height, width, 4)
    next_states: np.ndarray  # The states at `next_slots`.
    weights: np.ndarray  # (batch,) importance weights, which correct the sampling bias.


class ReplayMemory:
    """The newest `capacity` transitions of `games` environments that step together.

    Step t of environment e is in slot (t * games + e) % capacity, and its successor `games` later.
    """

    def __init__(
        self,
        capacity: int = 100_000,
        frame_shape: tuple[int, int] = (82, 72),
        games: int = 1,
        sampler: UniformSampler | None = None,
    ) -> None:
        self.num_envs = validate_number("games", games, int, 1)
        capacity = validate_number("capacity", capacity, int, (FRAMES_PER_STATE + 1) * games)
        self.capacity = capacity - capacity % self.num_envs
        required_bytes = self.capacity * (frame_shape[0] * frame_shape[1] + 16)
        if required_bytes > (available_bytes := get_available_memory()):
            raise BreakoutError(
                f"A replay memory of {capacity:,} transitions needs {required_bytes / 1e9:,.1f} "
                f"GB, and this machine has {available_bytes / 1e9:.1f} GB free. Lower memory_size."
            )
        self.added = np.zeros((), np.int64)  # An array, so that a checkpoint restores it in place.
        self.frames = np.zeros((self.capacity, *frame_shape), np.uint8)
        self.actions = np.zeros(self.capacity, np.uint8)
        self.rewards, self.values, self.action_outputs = np.zeros((3, self.capacity), np.float32)
        self.terminal = np.zeros(self.capacity, bool)
        self.ages = np.zeros(self.capacity, np.uint8)  # Previous frames of the episode, up to 3.
        self.complete = np.zeros(self.capacity, bool)  # The state and its successor are stored.
        self.sampler = sampler or UniformSampler()
        self.sampler.attach(self)

    def __len__(self) -> int:
        return min(int(self.added), self.capacity)

    def add(
        self,
        frames: np.ndarray,
        actions: ArrayLike,
        rewards: ArrayLike,
        terminal: ArrayLike,
        first: ArrayLike,
        values: ArrayLike = 0.0,
        action_outputs: ArrayLike = 0.0,
    ) -> None:
        """Store a step of each environment: its state's newest frame, the action and the result.

        `first` marks frames that begin an episode. If the previous step was not `terminal`, it
        was truncated: it is never sampled, and earlier returns bootstrap from its state.
        """
        shape = (self.num_envs, *self.frames.shape[1:])
        if frames.dtype != np.uint8 or frames.shape != shape:
            raise BreakoutError(f"frames must be uint8 {shape}, not {frames.dtype} {frames.shape}.")
        row, previous_row = self._get_row(self.added), self._get_row(self.added - self.num_envs)
        first = np.logical_or(first, self.added == 0)
        self.frames[row], self.actions[row], self.rewards[row] = frames, actions, rewards
        self.terminal[row], self.values[row] = terminal, values
        self.action_outputs[row] = action_outputs
        self.ages[row] = np.minimum(self.ages[previous_row] + 1, PREVIOUS_FRAMES) * ~first
        self.complete[previous_row] = self.terminal[previous_row] | ~first
        self.complete[row] = False
        self.added += self.num_envs
        self.complete[self.get_expired_slots()] = False
        self.sampler.on_add()

    def sample(self, batch_size: int, rng: np.random.Generator, n_step: int = 1) -> Batch:
        """Transitions from the sampler: by default uniformly, with replacement."""
        batch_size = validate_number("batch_size", batch_size, int, 1)
        if not self.complete.any():
            raise BreakoutError(
                "The memory holds no complete transition yet. Add more steps first."
            )
        slots, weights = self.sampler.sample(batch_size, rng, n_step)
        return self.batch(slots, n_step, weights)

    def batch(self, slots: np.ndarray, n_step: int = 1, weights: np.ndarray | None = None) -> Batch:
        trajectories = self.get_trajectories(slots, n_step)
        return Batch(
            **vars(trajectories),
            states=self.states(slots),
            next_states=self.states(trajectories.next_slots),
            weights=np.ones(len(slots), np.float32) if weights is None else weights,
        )

    def states(self, slots: np.ndarray) -> np.ndarray:
        """The states at `slots`. An episode's first frame is repeated to fill its first states."""
        offsets = np.minimum(np.arange(PREVIOUS_FRAMES, -1, -1), self.ages[slots, None])
        frame_slots = (np.asarray(slots)[:, None] - offsets * self.num_envs) % self.capacity
        return gather_states(self.frames, frame_slots)

    def get_trajectories(self, slots: np.ndarray, n_step: int) -> Trajectories:
        # Transposed, so that the values of one step, over which returns recur, are contiguous.
        state_slots = (np.arange(n_step + 1)[:, None] * self.num_envs + slots) % self.capacity
        step_slots = state_slots[:-1]
        lengths = np.logical_and.accumulate(self.complete[step_slots]).sum(axis=0)
        return Trajectories(
            slots=slots,
            actions=self.actions[slots].astype(np.int32),
            rewards=self.rewards[step_slots].T,
            terminal=self.terminal[step_slots].T,
            lengths=lengths,
            next_slots=(slots + lengths * self.num_envs) % self.capacity,
            values=self.values[state_slots].T,
            action_outputs=self.action_outputs[slots],
        )

    def get_newest_slots(self, step_count: int) -> np.ndarray:
        """The slots of the last `step_count` steps of every environment, oldest first."""
        return (self.added + np.arange(-step_count * self.num_envs, 0)) % self.capacity

    def get_expired_slots(self) -> np.ndarray:
        """The oldest steps, whose previous frames are overwritten."""
        count = PREVIOUS_FRAMES * self.num_envs if self.added > self.capacity else 0
        return (self.added + np.arange(count)) % self.capacity

    def get_arrays(self) -> dict[str, np.ndarray]:
        """The whole state. A checkpoint restores it in place, under these keys."""
        return {
            "added": self.added,
            "frames": self.frames,
            "actions": self.actions,
            "rewards": self.rewards,
            "values": self.values,
            "chosen": self.action_outputs,
            "terminal": self.terminal,
            "ages": self.ages,
            "complete": self.complete,
        } | self.sampler.get_arrays()

    def _get_row(self, position: np.ndarray) -> slice:
        start = int(position) % self.capacity
        return slice(start, start + self.num_envs)
