"""Deep Q-learning. The comments quote Algorithm 1 of Mnih et al. (2015)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from breakout_tf.agents import dqn_parts, schedules
from breakout_tf.agents.base import Agent, Decision, Update
from breakout_tf.agents.targets import lambda_returns, sample_actions, state_values
from breakout_tf.backend import keras, tf
from breakout_tf.config.settings import Settings
from breakout_tf.models.compilation import compile_predict
from breakout_tf.models.network import clone_model
from breakout_tf.replay.memory import Batch, ReplayMemory


class DQN(Agent):
    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(settings, rng)  # "Initialize action-value function Q".
        self.memory = ReplayMemory(  # "Initialize replay memory D to capacity N".
            settings.memory_size,
            self.frame_shape,
            settings.parallel_games,
            dqn_parts.make_sampler(self),
        )
        self._compute_losses = dqn_parts.make_loss_function(settings)
        self._compute_next_values = dqn_parts.make_bootstrap_function(self)

    @cached_property
    def target_model(self) -> keras.Model:
        return clone_model(self.model)  # "Initialize target action-value function Q^".

    @cached_property
    def predict_target(self) -> Callable:
        return compile_predict(self.target_model)

    def epsilon(self, progress: float) -> float:
        return schedules.compute_epsilon(self.settings, progress)

    def act(self, states: np.ndarray, progress: float) -> Decision:
        """Epsilon-greedy: "with probability epsilon select a random action", otherwise argmax Q."""
        q = self.predict(states)[0].numpy()
        num_envs, action_count = q.shape
        temperature, epsilon = self.settings.temperature, self.epsilon(progress)
        policy_actions = sample_actions(q, temperature, self.rng)  # The argmax, at temperature 0.
        is_random = self.rng.random(num_envs) < epsilon
        random_actions = self.rng.integers(action_count, size=num_envs)
        actions = np.where(is_random, random_actions, policy_actions)
        values = state_values(q, temperature)
        greedy_prob = float(np.exp((q.max(axis=1) - values) / (temperature or 1)).mean())
        exploration_rate = epsilon + (1 - epsilon) * (1 - greedy_prob)
        return Decision(actions, q, values, q[np.arange(num_envs), actions], exploration_rate)

    def learn(self, progress: float) -> list[Update]:
        settings, steps = self.settings, int(self.memory.added)
        if steps < settings.warmup or not self.memory.complete.any():
            return []

        def count_due(period: int) -> int:
            return steps // period - (steps - settings.parallel_games) // period

        if settings.target_period and count_due(settings.target_period):
            self.wait_for_update()
            self.target_model.set_weights(self.model.get_weights())  # "Every C steps reset Q^ = Q".
        update_count = count_due(settings.update_every)
        return [update for _ in range(update_count) for update in self.replay(progress)]

    def replay(self, progress: float) -> list[Update]:
        """One update: "sample random minibatch" and "perform a gradient descent step"."""
        if self.settings.variant:
            self.wait_for_update()  # Its `targets` may call `model`.
        self.memory.sampler.set_progress(progress)
        batch = self.memory.sample(self.settings.batch_size, self.rng, self.settings.n_step)
        old_advantages = batch.action_outputs - batch.values[:, 0]
        targets = self.targets(batch)
        updates = self.submit_update(batch, targets, progress, batch.weights, old_advantages)
        for update in updates:
            self.memory.sampler.on_update(update.batch.slots, update.targets - update.predictions)
        return updates

    def targets(self, batch: Batch) -> np.ndarray:
        """The TD targets: "set y = r + gamma * max Q^(s', a')", generalized to lambda-returns."""
        rewards, discounts = self.rewards_and_discounts(batch)
        rewards = dqn_parts.apply_life_penalty(rewards, batch, self.settings.life_penalty)
        next_values = self._compute_next_values(batch)
        return lambda_returns(
            rewards, discounts, next_values, self.settings.trace_decay, batch.lengths
        )

    def loss(
        self,
        states: tf.Tensor,
        actions: tf.Tensor,
        targets: tf.Tensor,
        weights: tf.Tensor,
        old_advantages: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The batch's loss and Q(s, a). Only the soft loss needs `old_advantages`."""
        action_values, values = self.forward(states)
        q = tf.gather(action_values, actions, batch_dims=1)
        losses = self._compute_losses(q, values[:, 0], targets, weights, old_advantages)
        return tf.reduce_mean(weights * losses), q

    def variables(self) -> dict[str, list]:
        target = self.target_model.weights if self.settings.target_period else []
        return super().variables() | {"target": target}
