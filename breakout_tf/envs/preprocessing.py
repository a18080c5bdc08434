"""From screens to frames, and from frames to states.

A pixel's four frames are handled as one little-endian 32-bit word, which vectorizes.
"""

import cv2
import numpy as np

from breakout_tf.envs.jit import jit

cv2.setNumThreads(0)  # These images are too small to share among threads.


def convert_to_grayscale(screens: np.ndarray) -> np.ndarray:
    """(count, height, width, 3) RGB to (count, height, width) luminance."""
    rows = screens.reshape(-1, *screens.shape[2:])
    return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).reshape(screens.shape[:3])


def downsample_frames(frames: np.ndarray) -> np.ndarray:
    """The rounded mean of each 2x2 block of (count, height, width) frames."""
    count, height, width = frames.shape
    rows = cv2.resize(frames.reshape(-1, width), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return rows.reshape(count, height // 2, width // 2)


def gather_states(frames: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """A state for each row of `indices`, which has the indices of four frames, oldest first."""
    words = _gather_states(frames.reshape(len(frames), -1), indices)
    return words.view(np.uint8).reshape(*indices.shape[:1], *frames.shape[1:], indices.shape[1])


def push_frames(states: np.ndarray, frames: np.ndarray, first: np.ndarray) -> np.ndarray:
    """New states that end in `frames`. Where `first` is set, the frame fills the whole state."""
    count = len(states)
    words = _push_frames(states.reshape(count, -1).view("<u4"), frames.reshape(count, -1), first)
    return words.view(np.uint8).reshape(states.shape)


@jit
def _gather_states(frames: np.ndarray, indices: np.ndarray) -> np.ndarray:
    words = np.empty((len(indices), frames.shape[1]), np.uint32)
    for row in range(len(indices)):
        first, second = frames[indices[row, 0]], frames[indices[row, 1]]
        third, fourth, state = frames[indices[row, 2]], frames[indices[row, 3]], words[row]
        for pixel in range(len(state)):
            state[pixel] = (
                first[pixel] | second[pixel] << 8 | third[pixel] << 16 | fourth[pixel] << 24
            )
    return words


@jit
def _push_frames(words: np.ndarray, frames: np.ndarray, first: np.ndarray) -> np.ndarray:
    pushed = np.empty_like(words)
    for index in range(len(words)):
        old, frame, new = words[index], frames[index], pushed[index]
        if first[index]:
            for pixel in range(len(frame)):
                new[pixel] = frame[pixel] * 0x01010101
        else:
            for pixel in range(len(frame)):
                new[pixel] = old[pixel] >> 8 | frame[pixel] << 24
    return pushed
