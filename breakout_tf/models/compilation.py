"""A model's forward pass as a fast TensorFlow graph."""

from collections.abc import Callable
from functools import partial

from breakout_tf.backend import keras, tf
from breakout_tf.models.network import list_layers

type Forward = Callable[[tf.Tensor], list[tf.Tensor]]


def compile_predict(model: keras.Model) -> Callable:
    """For training. It is traced once for each batch size, because static shapes are faster."""
    return tf.function(optimize_forward(model), autograph=False)


def call_padded(model: Callable, states: tf.Tensor) -> list[tf.Tensor]:
    """`model(states)`. Without AVX-512, oneDNN convolves one state 50 times slower than two."""
    if states.shape[0] not in (None, 1):
        return model(states)
    count = tf.shape(states)[0]
    padded = tf.concat([states, states[: tf.maximum(2 - count, 0)]], axis=0)
    return [output[:count] for output in model(padded)]


def optimize_forward(model: keras.Model, training: bool = False) -> Forward:
    """The forward pass for a few fixed batch sizes, since XLA compiles once for each.

    XLA fuses each normalization into a few loops, but is slower than oneDNN on the other layers.
    This replaces how the model's layers compute, and not their configuration or results.
    """
    for layer in list_layers(model):
        if layer.name == "normalize" or type(layer) is keras.layers.LayerNormalization:
            call = partial(type(layer).call, layer)
            layer.call = tf.function(call, jit_compile=True, autograph=False)
        elif _has_disjoint_windows(layer):
            layer.call = partial(_convolve_disjoint_windows, layer)
    return partial(model, training=True) if training else partial(call_padded, model)


def _has_disjoint_windows(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.Conv2D:
        return False
    input_shape = layer.get_build_config()["input_shape"]
    windows = zip(layer.kernel_size, layer.strides, input_shape[1:3], strict=True)
    options = layer.padding, layer.data_format, layer.groups, layer.dilation_rate
    return options == ("valid", "channels_last", 1, (1, 1)) and all(
        size == length or (size == stride and length % size == 0)
        for size, stride, length in windows
    )


def _convolve_disjoint_windows(layer: keras.layers.Conv2D, images: tf.Tensor) -> tf.Tensor:
    """As one matrix product, whose gradient is three times faster than the convolution's."""
    height, width, channels, filters = layer.kernel.shape
    rows, columns = images.shape[1] // height, images.shape[2] // width
    if rows * columns > 1 and height * width > 1:
        windows = tf.reshape(images, (-1, rows, height, columns, width * channels))
        images = tf.transpose(windows, (0, 1, 3, 2, 4))
    kernel = tf.reshape(layer.kernel, (-1, filters))
    outputs = tf.reshape(images, (-1, kernel.shape[0])) @ kernel
    outputs = layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)
    return tf.reshape(outputs, (-1, rows, columns, filters))
