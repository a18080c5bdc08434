"""The interface between the trainer and an agent, and the gradient step that all agents share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from breakout_tf.agents import schedules
from breakout_tf.agents.targets import clip_rewards
from breakout_tf.backend import is_bfloat16_faster, keras, tf, use_default_keras_config
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import Settings
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError
from breakout_tf.models.compilation import Forward, compile_predict, optimize_forward
from breakout_tf.models.network import build_model, clone_model, get_architecture, list_layers
from breakout_tf.models.optimizer import Optimizer
from breakout_tf.replay.memory import Batch, ReplayMemory, Trajectories


class Decision(NamedTuple):
    """An action for each environment, and the network outputs behind it."""

    actions: np.ndarray
    action_values: np.ndarray  # Q-values, or an actor's logits.
    values: np.ndarray  # Of the states.
    action_outputs: np.ndarray  # The Q-value or the log-probability of each action taken.
    exploration_rate: (
        float  # Epsilon, plus a stochastic policy's probability of a non-greedy action.
    )


class Update(NamedTuple):
    """One gradient step. The predictions and the loss precede it."""

    batch: Batch
    targets: np.ndarray
    predictions: np.ndarray
    loss: float


class Agent(ABC):
    """`progress` runs from 0 to 1 over the run's budget, and sets every schedule.

    Whatever derives from `model` is created on first use, so a subclass can modify or replace the
    model in its constructor.
    """

    memory: ReplayMemory

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.model = build_model(settings, settings.bfloat16 and is_bfloat16_faster())
        self.frame_shape = self.model.input_shape[1:3]
        self._train_step = tf.function(self._apply_gradients, autograph=False)
        self._executor = ThreadPoolExecutor(1) if settings.is_enabled("async_updates") else None
        self._pending_update: Future[Update] | None = None

    @abstractmethod
    def act(self, states: np.ndarray, progress: float) -> Decision: ...

    @abstractmethod
    def learn(self, progress: float) -> list[Update]:
        """Make the updates that are due. It is called once for each step of the environments."""

    # (states, actions, targets, and the algorithm's own inputs) to (loss, predictions).
    loss: Callable[..., tuple[tf.Tensor, tf.Tensor]]

    @cached_property
    def optimizer(self) -> Any:
        if not self.settings.optimizer:
            return Optimizer(self.model.trainable_variables, self.settings.muon)
        with use_default_keras_config():
            optimizer = self.settings.optimizer.build()
            optimizer.build(self.model.trainable_variables)
        return optimizer

    @cached_property
    def behavior_model(self) -> keras.Model:
        """The network that acts. With async_updates it is a copy, one update behind `model`."""
        return clone_model(self.model) if self._executor else self.model

    @cached_property
    def predict(self) -> Callable:
        """From states to the behavior network's action values and state values."""
        return compile_predict(self.behavior_model)

    @cached_property
    def forward(self) -> Forward:
        """The same for `model` in training mode, to call in `loss`."""
        return optimize_forward(self.model, training=True)

    def set_architecture(self, architecture: KerasSpec) -> None:
        """Replace `model` if it has another architecture. Call it before the first step."""
        if architecture != get_architecture(self.model):
            self.model = architecture.build()

    def variables(self) -> dict[str, list]:
        """Every TensorFlow variable that a checkpoint stores."""
        generators = [getattr(layer, "seed_generator", None) for layer in list_layers(self.model)]
        return {
            "network": self.model.weights,
            "behavior": self.behavior_model.weights if self._executor else [],
            "optimizer": self.optimizer.variables,
            "dropout": [generator.state for generator in generators if generator],
        }

    def get_rollout_arrays(self) -> dict[str, np.ndarray]:
        """Experience outside the memory that is still to be learned, for an exact resume."""
        return {}

    def learning_rate(self, progress: float) -> float:
        return schedules.compute_learning_rate(self.settings, progress)

    def rewards_and_discounts(self, batch: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        return clip_rewards(batch.rewards), np.float32(self.settings.gamma) * ~batch.terminal

    def update(
        self, batch: Batch, targets: np.ndarray, progress: float, *loss_inputs: np.ndarray
    ) -> Update:
        """One gradient step on `loss(states, actions, targets, *loss_inputs)`."""
        if np.shape(targets) != batch.actions.shape:
            raise BreakoutError(
                f"targets must have the shape {batch.actions.shape}, one number per transition, "
                f"not {np.shape(targets)}."
            )
        if self.settings.mirror:
            self._mirror_half(batch)
        # Arrays, because a tf.function is traced again for each new Python number.
        inputs = (self.learning_rate(progress), targets, *loss_inputs)
        arrays = [np.asarray(values, np.float32) for values in inputs]
        _ = self.optimizer  # Variables cannot be created inside the tf.function.
        loss, predictions = self._train_step(batch.states, batch.actions, *arrays)
        return Update(batch, targets, predictions.numpy(), float(loss))

    def submit_update(self, *arguments: Any) -> list[Update]:
        """Run `update(*arguments)`. With async_updates, start it and return the previous one.

        The behavior network changes only here, so a run does not depend on thread timing.
        """
        if not self._executor:
            return [self.update(*arguments)]
        previous = self.wait_for_update()
        self._copy_to_behavior_model()
        self._pending_update = self._executor.submit(self.update, *arguments)
        return [previous] if previous else []

    def wait_for_update(self) -> Update | None:
        """The last asynchronous update, once `model` has it."""
        try:
            return self._pending_update.result() if self._pending_update else None
        except Exception:
            self._pending_update = None  # Raise once, so that the run can still be saved.
            raise

    @cached_property
    def _copy_to_behavior_model(self) -> Callable:
        pairs = list(zip(self.behavior_model.weights, self.model.weights, strict=True))

        def copy_weights() -> None:
            for destination, source in pairs:
                destination.assign(source)

        return tf.function(copy_weights, autograph=False).get_concrete_function()

    def _apply_gradients(
        self, states: tf.Tensor, actions: tf.Tensor, learning_rate: tf.Tensor, *inputs: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        weights = self.model.trainable_variables
        with tf.GradientTape() as tape:
            loss, predictions = _validate_loss(self.loss(states, actions, *inputs), actions)
            total_loss = sum((w.regularizer(w) for w in weights if w.regularizer), loss)
        gradients = tape.gradient(total_loss, weights)
        if all(gradient is None for gradient in gradients):
            raise BreakoutError("loss has no gradient. Compute it from self.forward(states).")
        gradients = [
            tf.zeros_like(weight) if gradient is None else gradient
            for weight, gradient in zip(weights, gradients, strict=True)
        ]
        if self.settings.optimizer:  # It has its own learning rate or schedule.
            self.optimizer.apply(gradients)
        else:
            self.optimizer.apply(gradients, learning_rate)
        return loss, predictions

    def _mirror_half(self, batch: Batch) -> None:
        half = len(batch.actions) // 2
        for states in (batch.states, batch.next_states):
            words = states[:half].view(np.uint32)  # Several times faster than moving bytes.
            words[...] = words[:, :, ::-1]
        mirrored_actions = ENV_CLASSES[self.settings.game].MIRRORED_ACTIONS
        batch.actions[:half] = np.take(mirrored_actions, batch.actions[:half])


def _validate_loss(result: Any, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    items = result if isinstance(result, tuple | list) else [result]
    shapes = [tuple(item.shape) if tf.is_tensor(item) else type(item).__name__ for item in items]
    if len(shapes) != 2 or shapes[0] != () or shapes[1] not in (tuple(actions.shape), (None,)):
        raise BreakoutError(
            "loss must return two tensors: the batch's scalar loss, and a prediction for each "
            f"transition, of shape {tuple(actions.shape)}. It returned {shapes}."
        )
    return result
