"""A trained agent without its training state."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from breakout_tf.agents.targets import sample_actions
from breakout_tf.backend import keras, tf
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import FRAMES_PER_STATE, Settings
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError
from breakout_tf.inference.export import NOT_UINT8_MESSAGE, write_export
from breakout_tf.models.compilation import call_padded
from breakout_tf.models.network import (
    build_model,
    find_custom_architecture,
    get_architecture,
    select_action_values,
)
from breakout_tf.storage.atomic_write import PathLike, resolve_path

LUMINANCE = (0.2989, 0.587, 0.114)  # The emulator's.


class Policy:
    """Acts greedily, unless its settings have a `play_temperature`.

    `model` outputs action values and state values, in float32. By default it is a new one.
    """

    def __init__(self, settings: Settings, model: keras.Model | None = None) -> None:
        self.settings, self.env_class = settings, ENV_CLASSES[settings.game]
        self.model = build_model(settings) if model is None else model
        state_spec = tf.TensorSpec(self.model.input_shape, tf.uint8)
        self.predict = tf.function(partial(call_padded, self.model), [state_spec], autograph=False)
        self.screens_shape = (FRAMES_PER_STATE, *self.env_class.SCREEN_SHAPE)
        self._rng = np.random.default_rng(settings.seed)
        self._predict_from_screens = tf.function(
            lambda screens: self.predict(self.preprocess(screens))[0],
            [tf.TensorSpec((None, *self.screens_shape), tf.uint8)],
            autograph=False,
        )

    def __repr__(self) -> str:
        return f"<Policy {self.settings.preset}, for the {self.settings.game} game>"

    def __reduce__(self) -> tuple:
        """A sweep sends its initial agent to other processes."""
        return _rebuild_policy, (self.settings, get_architecture(self.model))

    @cached_property
    def network(self) -> keras.Model:
        """The Keras model from states to action values."""
        return select_action_values(self.model)

    @property
    def training_temperature(self) -> float:
        if not self.settings.is_stochastic:
            raise BreakoutError(
                "This agent has no action probabilities to sample from, since it was trained "
                "without a temperature. Leave sample out, or name an agent such as fast or ppo."
            )
        return self.settings.temperature or 1.0

    def values(self, observations: ArrayLike) -> np.ndarray:
        """Action values for a state or the last four screens, or for a batch of either."""
        observations = np.asarray(observations)
        if observations.dtype != np.uint8:
            raise BreakoutError(f"{NOT_UINT8_MESSAGE} These are {observations.dtype}.")
        state_shape = self.model.input_shape[1:]
        if observations.shape in (state_shape, self.screens_shape):
            return self.values(observations[None])[0]
        if observations.shape[1:] == state_shape:
            return self.predict(observations)[0].numpy()
        if observations.shape[1:] == self.screens_shape:
            return self._predict_from_screens(observations).numpy()
        raise BreakoutError(
            f"This agent plays the {self.settings.game} game. It takes four screens "
            f"{self.screens_shape} or a state {state_shape}, not {observations.shape}."
        )

    def act(self, observations: ArrayLike) -> np.ndarray:
        """The action for each observation that `values` takes."""
        return sample_actions(self.values(observations), self.settings.play_temperature, self._rng)

    def validate_game(self, game: str | None) -> None:
        if game not in (None, self.settings.game):
            raise BreakoutError(
                f"This agent learned the {self.settings.game} game and cannot play {game!r}. "
                "Leave the game out, or name an agent that was trained on it."
            )

    def preprocess(self, screens: tf.Tensor) -> tf.Tensor:
        """(batch, 4, height, width, 3) screens to exactly the states that training uses."""
        rows, columns = (
            slice(2 * span.start, 2 * span.stop)
            for span in self.env_class.CROPS[self.settings.coarse]
        )
        pixels = tf.cast(screens[:, :, rows, columns], tf.float32)
        states = tf.transpose(tf.round(tf.tensordot(pixels, LUMINANCE, 1)), (0, 2, 3, 1))
        for _ in range(1 + self.settings.coarse):
            states = tf.floor(tf.nn.avg_pool2d(states, 2, 2, "VALID") + 0.5)
        return tf.cast(states, tf.uint8)

    def export(self, folder: PathLike) -> Path:
        """Write a SavedModel that needs only TensorFlow. It replaces an earlier export."""
        directory = resolve_path(folder)
        architecture = find_custom_architecture(self.model, self.settings)
        if architecture:
            architecture.build()  # Raises now if `load_policy` would raise later.
        write_export(directory, self.settings, architecture, self.model, self._predict_from_screens)
        return directory


def _rebuild_policy(settings: Settings, architecture: KerasSpec) -> Policy:
    return Policy(settings, architecture.build())
