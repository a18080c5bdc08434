"""Which transitions a replay memory returns, and with which importance weights."""

from collections.abc import Callable
from typing import Any
from weakref import proxy

import numpy as np

from breakout_tf.replay.sum_tree import SumTree

MIN_ERROR = 1e-3  # Keeps every transition's probability above 0.
MIN_RELATIVE_ERROR = 0.05  # The same, as a fraction of the window's mean error.


class UniformSampler:
    """Samples with replacement. It is also the interface of the other samplers."""

    def attach(self, memory: Any) -> None:
        self.memory = proxy(memory)  # No reference cycle, so a large memory is freed at once.

    def sample(
        self, count: int, rng: np.random.Generator, n_step: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slots of complete transitions, and their importance weights."""
        slots = np.empty(0, int)
        while len(slots) < count:
            candidates = rng.integers(len(self.memory), size=2 * count)
            slots = np.append(slots, candidates[self.memory.complete[candidates]])
        return slots[:count], np.ones(count, np.float32)

    def on_add(self) -> None:
        """The memory has stored a step."""

    def on_update(self, slots: np.ndarray, td_errors: np.ndarray) -> None:
        """The agent has learned from `slots`."""

    def set_progress(self, progress: float) -> None:
        """The fraction of the run's budget that is spent."""

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {}


class PrioritizedSampler(UniformSampler):
    """Proportional prioritized replay (Schaul et al. 2016): P(i) ~ |last TD error| ** alpha.

    The weights are (N * P(i)) ** -beta, over the batch's maximum. Beta is annealed to 1.
    """

    def __init__(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta, self.initial_beta = alpha, beta, beta

    def attach(self, memory: Any) -> None:
        super().attach(memory)
        self.priorities = SumTree(memory.capacity)
        self.max_priority = np.ones(())

    def sample(
        self, count: int, rng: np.random.Generator, n_step: int
    ) -> tuple[np.ndarray, np.ndarray]:
        slots = self.priorities.sample(count, rng)
        return slots, compute_importance_weights(self.priorities[slots], self.beta)

    def on_add(self) -> None:
        """A new transition has the maximum priority, so that it is sampled soon."""
        changed = np.append(self.memory.get_newest_slots(2), self.memory.get_expired_slots())
        self.priorities[changed] = self.max_priority * self.memory.complete[changed]

    def on_update(self, slots: np.ndarray, td_errors: np.ndarray) -> None:
        priorities = (np.abs(td_errors) + MIN_ERROR) ** self.alpha
        self.priorities[slots] = priorities
        self.max_priority[...] = np.maximum(self.max_priority, priorities.max())

    def set_progress(self, progress: float) -> None:
        self.beta = self.initial_beta + (1 - self.initial_beta) * progress

    def get_arrays(self) -> dict[str, np.ndarray]:
        levels = {f"priorities{index}": level for index, level in enumerate(self.priorities.levels)}
        return {"top_priority": self.max_priority} | levels


class WindowSampler(UniformSampler):
    """Samples the newest `window_size` transitions with a whole return, by their TD errors.

    `compute_td_errors` maps slots to errors. It uses the values recorded while acting, as Ape-X
    does (Horgan et al. 2018), so a transition with a small error never costs a forward pass.
    """

    def __init__(
        self,
        window_size: int,
        alpha: float,
        beta: float,
        compute_td_errors: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.window_size, self.alpha, self.beta = window_size, alpha, beta
        self.compute_td_errors = compute_td_errors

    def sample(
        self, count: int, rng: np.random.Generator, n_step: int
    ) -> tuple[np.ndarray, np.ndarray]:
        memory = self.memory
        end = int(memory.added) - n_step * memory.num_envs
        start = max(end - self.window_size, int(memory.added) - len(memory))
        window = np.arange(start, end) % memory.capacity
        window = window[memory.complete[window]]
        if not len(window):  # No return has n_step steps yet.
            return super().sample(count, rng, n_step)
        errors = np.nan_to_num(np.abs(self.compute_td_errors(window), dtype=float), posinf=0)
        priorities = (errors + MIN_RELATIVE_ERROR * errors.mean() + 1e-12) ** self.alpha
        # Systematic sampling has less variance than independent draws.
        sums = priorities.cumsum()
        indices = sums[:-1].searchsorted((np.arange(count) + rng.random()) / count * sums[-1])
        rng.shuffle(indices)  # A slice of the batch, as `mirror` takes, is then a random sample.
        return window[indices], compute_importance_weights(priorities[indices], self.beta)


def compute_importance_weights(priorities: np.ndarray, beta: float) -> np.ndarray:
    return ((priorities.min() / priorities) ** beta).astype(np.float32)
