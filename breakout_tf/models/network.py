"""The Keras model: normalization, an encoder and the algorithm's heads."""

import random
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from breakout_tf.backend import keras, use_default_keras_config
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.presets import preset
from breakout_tf.config.settings import FRAMES_PER_STATE, Settings
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError
from breakout_tf.models.normalization import build_normalization

layers, ops = keras.layers, keras.ops

# Each convolution's kernel size and stride, for full frames and for coarse ones.
FULL_GEOMETRY = ((8, 4), (4, 2), (3, 1))
COARSE_GEOMETRY = ((6, 3), (3, 2), (3, 1))
PATCH_SIZE = 6


def build_network(settings: Settings | str = "classic") -> keras.Model:
    """A new model from uint8 states to a value for each action."""
    return select_action_values(
        build_model(preset(settings) if isinstance(settings, str) else settings)
    )


@use_default_keras_config()
def build_model(settings: Settings, bfloat16: bool = False) -> keras.Model:
    """A new model with two outputs: the action values, and the state's value."""
    env_class = ENV_CLASSES[settings.game]
    shape = (*env_class.get_frame_shape(settings.coarse), FRAMES_PER_STATE)
    seeds = iter(np.random.default_rng(settings.seed).integers(2**31, size=8).tolist())

    states = keras.Input(shape, dtype="uint8", name="states")
    x = layers.Lambda(build_normalization(settings, shape), name="normalize")(states)
    if settings.encoder:
        features = _apply_custom_encoder(x, settings.encoder, next(seeds))
    else:
        features = _apply_encoder(x, settings, seeds, "mixed_bfloat16" if bfloat16 else "float32")

    def apply_head(units: int, name: str) -> keras.KerasTensor:
        near_zero = keras.initializers.VarianceScaling(1e-3, seed=next(seeds))
        return layers.Dense(units, kernel_initializer=near_zero, name=name)(features)

    action_count = len(env_class.ACTIONS)
    if settings.algorithm == "actor_critic":
        return keras.Model(states, [apply_head(action_count, "actor"), apply_head(1, "critic")])

    if settings.temperature:  # A dueling head whose V is the soft maximum of Q.
        value = apply_head(1, "value")
        advantages = settings.temperature * ops.log_softmax(apply_head(action_count, "actions"))
        return keras.Model(states, [value + advantages, value])

    q = apply_head(action_count, "actions")
    if settings.dueling:  # Wang et al. 2016.
        q = apply_head(1, "value") + q - ops.mean(q, axis=1, keepdims=True)
    return keras.Model(states, [q, ops.max(q, axis=1, keepdims=True)])


def _apply_encoder(
    x: keras.KerasTensor, settings: Settings, seeds: Iterator[int], dtype: str
) -> keras.KerasTensor:
    def make_options() -> dict:
        return {"kernel_initializer": keras.initializers.HeNormal(next(seeds)), "dtype": dtype}

    geometry: tuple = COARSE_GEOMETRY if settings.coarse else FULL_GEOMETRY
    if settings.is_enabled("patches"):  # Each patch alone, twice, and then all of them together.
        grid = (x.shape[1] // PATCH_SIZE, x.shape[2] // PATCH_SIZE)
        geometry = ((PATCH_SIZE, PATCH_SIZE), (1, 1), (grid, 1))
    if x.shape[1:3] == (82, 72):  # Unpadded, the strides reach neither the paddle nor the edge.
        x = layers.ZeroPadding2D(((0, 2), (2, 2)), dtype=dtype)(x)
    for filters, (size, stride) in zip((32, settings.middle_filters, 64), geometry, strict=True):
        x = layers.Conv2D(filters, size, stride, activation="relu", **make_options())(x)
    x = layers.Flatten(dtype=dtype)(x)
    if not settings.layer_norm:
        return layers.Dense(512, activation="relu", **make_options())(x)
    x = layers.Dense(512, use_bias=False, **make_options())(x)
    return layers.ReLU()(layers.LayerNormalization(epsilon=1e-5)(x))


def _apply_custom_encoder(x: keras.KerasTensor, spec: KerasSpec, seed: int) -> keras.KerasTensor:
    random_state = random.getstate()
    random.seed(seed)  # Keras seeds its initializers from the random module.
    try:
        encoder = spec.build()
        encoder.name = "encoder"
        try:
            features = encoder(x)
        except (ValueError, TypeError) as error:
            raise BreakoutError(
                f"encoder must accept float32 normalized states of shape {x.shape}: {error}"
            ) from error
    finally:
        random.setstate(random_state)
    if not isinstance(features, keras.KerasTensor):
        raise BreakoutError(f"encoder must return one tensor of features, not {features}.")
    if spec.weights:
        encoder.set_weights(spec.weights)
    return layers.Flatten(name="features")(features)


@use_default_keras_config()
def select_action_values(model: keras.Model) -> keras.Model:
    """The same layers, with the first output alone."""
    network = keras.Model(model.inputs[0], model.outputs[0], name="breakout")
    save = network.save

    def save_unless_hdf5(filepath: object, *args: object, **kwargs: object) -> None:
        if str(filepath).lower().endswith((".h5", ".hdf5")):
            raise BreakoutError(
                f"Keras could not load {filepath} again: the legacy HDF5 format does not support "
                "the keras.ops in this model. Use a name that ends in .keras."
            )
        save(filepath, *args, **kwargs)

    network.save = save_unless_hdf5
    return network


def get_architecture(model: keras.Model) -> KerasSpec:
    """The model's configuration and weights, as float32."""
    return KerasSpec.from_object(model).replace_string("mixed_bfloat16", "float32")


def clone_model(model: keras.Model, spec: KerasSpec | None = None) -> keras.Model:
    """A copy with its own weights. A variant's layer classes need not be registered for this."""
    spec = spec or KerasSpec.from_object(model)
    return spec.build({type(layer).__name__: type(layer) for layer in list_layers(model)})


def list_layers(model: keras.Model) -> list[keras.Layer]:
    """Nested layers included."""
    return model._flatten_layers()


def find_custom_architecture(model: keras.Model, settings: Settings) -> KerasSpec | None:
    """None if `settings` build this model, in which case no Keras configuration need be stored."""
    architecture = get_architecture(model)
    return None if architecture == _get_stock_architecture(settings) else architecture


@lru_cache(maxsize=1)
def _get_stock_architecture(settings: Settings) -> KerasSpec:
    return get_architecture(build_model(settings))
