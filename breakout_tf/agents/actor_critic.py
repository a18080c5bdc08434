"""Actor-critic. A2C makes one pass over each rollout; PPO makes several, with a clipped loss."""

import math

import numpy as np
from scipy.special import log_softmax

from breakout_tf.agents.base import Agent, Decision, Update
from breakout_tf.agents.losses import compute_clipped_surrogate, compute_entropy
from breakout_tf.agents.targets import lambda_returns, sample_actions
from breakout_tf.backend import tf
from breakout_tf.config.settings import Settings
from breakout_tf.replay.memory import Batch, ReplayMemory


class ActorCritic(Agent):
    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(settings, rng)
        self.memory = ReplayMemory(
            settings.min_memory_size, self.frame_shape, settings.parallel_games
        )
        self._rollout = self._copy_rollout()
        max_batches = settings.epochs * round(len(self._rollout.slots) / settings.batch_size)
        # Rows of indices into the rollout. The first `_pending_count` are still to be learned.
        self._batch_indices = np.zeros((max_batches, settings.batch_size), np.int64)
        self._pending_count = np.zeros((), np.int64)

    def act(self, states: np.ndarray, progress: float) -> Decision:
        logits, values = (output.numpy() for output in self.predict(states))
        log_probs = log_softmax(logits, axis=1)
        actions = sample_actions(log_probs, 1.0, self.rng)
        action_log_probs = log_probs[np.arange(len(actions)), actions]
        exploration_rate = 1 - float(np.exp(log_probs.max(axis=1)).mean())
        return Decision(actions, logits, values[:, 0], action_log_probs, exploration_rate)

    def learn(self, progress: float) -> list[Update]:
        """Spread the last rollout's updates over the steps of the next one."""
        complete_steps = int(self.memory.added) // self.memory.num_envs - 1  # One bootstraps.
        remaining_steps = self.settings.n_step - complete_steps % self.settings.n_step
        if complete_steps > 0 and remaining_steps == self.settings.n_step:
            self.start_rollout()
        updates = []
        for _ in range(math.ceil(self._pending_count / remaining_steps)):
            self._pending_count -= 1
            indices = self._batch_indices[self._pending_count]
            batch = Batch(**{name: array[indices] for name, array in vars(self._rollout).items()})
            updates += self.learn_from_batch(batch, progress)
        return updates

    def start_rollout(self) -> None:
        """Shuffle the newest n_step steps of every environment into batches, once per epoch."""
        self._rollout, batch_size = self._copy_rollout(), self.settings.batch_size
        indices = np.flatnonzero(self._rollout.lengths)
        # Every batch has one shape: resize repeats a few indices where some are incomplete.
        shape = round(len(indices) / batch_size), batch_size
        epochs = [
            np.resize(self.rng.permutation(indices), shape) for _ in range(self.settings.epochs)
        ]
        self._pending_count[...] = self.settings.epochs * shape[0]
        self._batch_indices[: self._pending_count] = np.concatenate(epochs)

    def learn_from_batch(self, batch: Batch, progress: float) -> list[Update]:
        if self.settings.variant:
            self.wait_for_update()  # Its `targets` may call `model`.
        returns = self.targets(batch)
        advantages = returns - batch.values[:, 0]
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return self.submit_update(batch, returns, progress, advantages, batch.action_outputs)

    def targets(self, batch: Batch) -> np.ndarray:
        """Lambda-returns to the end of the rollout. Minus the critic's values, they are GAE."""
        rewards, discounts = self.rewards_and_discounts(batch)
        return lambda_returns(
            rewards, discounts, batch.values[:, 1:], self.settings.trace_decay, batch.lengths
        )

    def loss(
        self,
        states: tf.Tensor,
        actions: tf.Tensor,
        targets: tf.Tensor,
        advantages: tf.Tensor,
        old_log_probs: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Equation 9 of Schulman et al. (2017), negated, and the critic's values."""
        settings = self.settings
        logits, values = self.forward(states)
        log_probs = tf.nn.log_softmax(logits)
        log_ratios = tf.gather(log_probs, actions, batch_dims=1) - old_log_probs
        surrogate = compute_clipped_surrogate(log_ratios, advantages, settings.clip_range)
        entropy = compute_entropy(log_probs)
        value_losses = (targets - values[:, 0]) ** 2
        losses = (
            settings.value_weight * value_losses - surrogate - settings.entropy_weight * entropy
        )
        return tf.reduce_mean(losses), values[:, 0]

    def get_rollout_arrays(self) -> dict[str, np.ndarray]:
        rollout = self._rollout
        return {
            "slots": rollout.slots,
            "states": rollout.states,
            "actions": rollout.actions,
            "rewards": rollout.rewards.T,  # Contiguous in this order.
            "terminal": rollout.terminal.T,
            "lengths": rollout.lengths,
            "next_slots": rollout.next_slots,
            "next_states": rollout.next_states,
            "values": rollout.values.T,
            "log_probs": rollout.action_outputs,
            "batch_indices": self._batch_indices,
            "pending_count": self._pending_count,
        }

    def _copy_rollout(self) -> Batch:
        slots = self.memory.get_newest_slots(self.settings.n_step + 1)[: -self.memory.num_envs]
        return self.memory.batch(slots, self.settings.n_step)
