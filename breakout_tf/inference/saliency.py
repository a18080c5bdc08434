"""Occlusion saliency: which pixels an agent's action values depend on."""

from collections.abc import Callable

import numpy as np

PATCH_COUNT = 16  # Along the longer side. Each patch overlaps its neighbors by half.


def saliency(values: Callable[[np.ndarray], np.ndarray], state: np.ndarray) -> np.ndarray:
    """For each pixel, the mean change in the action values when a patch around it is set to 0.

    `values` maps a batch of states to action values, as `policy.values` does. Occlusion removes a
    ball, a paddle or a brick, which is easier to interpret than a gradient.
    """
    height, width = state.shape[:2]
    stride = -(-max(height, width) // PATCH_COUNT)
    rows, columns = (
        np.abs(np.arange(size) + 0.5 - np.arange(0, size + stride, stride)[:, None]) < stride
        for size in (height, width)
    )
    masks = (rows[:, None, :, None] & columns[None, :, None, :]).reshape(-1, height, width)
    outputs = np.asarray(values(np.concatenate([state[None], state * ~masks[..., None]])))
    changes = np.abs(outputs[1:] - outputs[0]).mean(axis=1)
    return np.tensordot(changes, masks, 1) / masks.sum(axis=0)
