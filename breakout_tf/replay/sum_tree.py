"""A sum tree: sampling in proportion to weights, in logarithmic time."""

import numpy as np

BRANCHING_FACTOR = 32  # A wide tree is shallow, and each level costs a few NumPy calls.


class SumTree:
    def __init__(self, size: int) -> None:
        self.levels: list[np.ndarray] = []  # Leaves first. A row holds one node's children.
        while not self.levels or size > 1:
            size = -(-size // BRANCHING_FACTOR)
            self.levels.append(np.zeros((size, BRANCHING_FACTOR)))

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return self.levels[0].ravel()[indices]

    def __setitem__(self, indices: np.ndarray, weights: np.ndarray) -> None:
        for level in self.levels:
            level.ravel()[indices] = weights
            indices = indices // BRANCHING_FACTOR
            weights = level[indices].sum(axis=1)  # Recomputed, so rounding errors do not add up.

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        indices = np.zeros(count, int)
        for level in reversed(self.levels):
            sums = level[indices].cumsum(axis=1)
            children = (sums <= rng.random((count, 1)) * sums[:, -1:]).sum(axis=1)
            indices = indices * BRANCHING_FACTOR + children
        return indices
