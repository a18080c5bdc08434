"""The function of the network's Lambda layer: from uint8 states to the encoder's input.

It is a Keras model of Keras operations, because a Lambda layer with a Python function would load
only where that function is registered.
"""

from itertools import pairwise

import numpy as np

from breakout_tf.backend import keras
from breakout_tf.config.settings import FRAMES_PER_STATE, Settings
from breakout_tf.envs import ENV_CLASSES

ops = keras.ops

MEAN_SCALE = 4 / 255  # The geometric mean of the frame's scale and the differences'.
# Rolling would hide where the side walls are, so the first column is brightened in these rows.
MARKER_GRAY, MARKER_TOP, MARKER_BOTTOM = 20, 0.41, 0.91  # Fractions of the height.


def build_normalization(settings: Settings, state_shape: tuple[int, ...]) -> keras.Model:
    states = x = keras.Input(state_shape, dtype="uint8")
    if settings.center_paddle:
        env_class = ENV_CLASSES[settings.game]
        row = env_class.PADDLE_ROW // 2 - env_class.CROPS[settings.coarse][0].start
        x = center_on_paddle(states, row // (1 + settings.coarse))
    pixels = ops.cast(x, "float32")[..., FRAMES_PER_STATE - settings.input_frames :]
    if not settings.differences:
        return keras.Model(states, pixels * (1 / 255))
    frames = [pixels[..., index] for index in range(settings.input_frames)]
    gain = settings.difference_gain**0.5
    differences = [(newer - older) * (MEAN_SCALE * gain) for older, newer in pairwise(frames)]
    return keras.Model(states, ops.stack([frames[-1] * (MEAN_SCALE / gain), *differences], axis=-1))


def center_on_paddle(states: keras.KerasTensor, paddle_row: int) -> keras.KerasTensor:
    """Roll each state's columns so that the paddle of its newest frame is in the middle.

    Catching the ball then looks the same wherever the paddle is.
    """
    _, height, width, _ = states.shape
    row = ops.cast(states[:, paddle_row, :, -1], "float32")
    centroid = ops.sum(row * np.arange(width, dtype="float32"), axis=1) / (ops.sum(row, 1) + 1e-6)
    paddle_column = ops.cast(centroid + 0.5, "int32")[:, None]
    source_columns = (paddle_column + np.arange(width, dtype="int32") + width // 2) % width

    marker = np.zeros((height, width, FRAMES_PER_STATE), np.uint8)
    marker[int(MARKER_TOP * height) : int(MARKER_BOTTOM * height), 0] = MARKER_GRAY
    # Gathering a pixel's four frames as one int32 is several times faster than gathering bytes.
    words = ops.view(states, "int32") + marker.view(np.int32)
    columns = ops.reshape(ops.transpose(words, (0, 2, 1, 3)), (-1, height))
    batch_offsets = (ops.cumsum(ops.ones_like(paddle_column), axis=0) - 1) * width
    rolled = ops.take(columns, batch_offsets + source_columns, axis=0)
    return ops.view(ops.transpose(rolled, (0, 2, 1))[..., None], "uint8")
