"""The parts of DQN that settings select: the sampler, the bootstrap values and the loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from breakout_tf.agents import losses
from breakout_tf.agents.base import Agent
from breakout_tf.agents.targets import double_values, lambda_returns, state_values
from breakout_tf.config.settings import Settings
from breakout_tf.replay.memory import Batch, Trajectories
from breakout_tf.replay.samplers import PrioritizedSampler, UniformSampler, WindowSampler


def make_sampler(agent: Agent) -> UniformSampler:
    settings = agent.settings
    exponents = settings.priority_alpha, settings.priority_beta
    if settings.prioritized:
        return PrioritizedSampler(*exponents)
    if settings.window_size:
        return WindowSampler(settings.window_size, *exponents, partial(estimate_td_errors, agent))
    return UniformSampler()


def make_bootstrap_function(agent: Any) -> Callable[[Batch], np.ndarray]:
    """A function from a batch to the value of the state after each of its steps."""

    def get_recorded_values(batch: Batch) -> np.ndarray:
        return batch.values[:, 1:]  # Valid while they are recent, and they cost no forward pass.

    def compute_target_values(batch: Batch) -> np.ndarray:
        target_q = agent.predict_target(batch.next_states)[0].numpy()
        return state_values(target_q, agent.settings.temperature)[:, None].repeat(
            batch.rewards.shape[1], axis=1
        )

    def compute_double_values(batch: Batch) -> np.ndarray:
        predictors = agent.predict, agent.predict_target
        values = double_values(*(predict(batch.next_states)[0].numpy() for predict in predictors))
        return values[:, None].repeat(batch.rewards.shape[1], axis=1)

    if not agent.settings.target_period:
        return get_recorded_values
    return compute_double_values if agent.settings.double else compute_target_values


def make_loss_function(settings: Settings) -> Callable:
    """A function of (q, values, targets, weights, old_advantages)."""
    if settings.temperature:
        options = {"temperature": settings.temperature, "value_weight": settings.value_weight}
        return partial(losses.compute_soft_q_loss, **options)
    return lambda q, values, targets, weights, old_advantages: losses.compute_huber_loss(q, targets)


def apply_life_penalty(rewards: np.ndarray, batch: Trajectories, penalty: float) -> np.ndarray:
    life_lost = batch.terminal & (batch.rewards == 0)  # The last brick can terminate too.
    return rewards - np.float32(penalty) * life_lost


def estimate_td_errors(agent: Agent, slots: np.ndarray) -> np.ndarray:
    """From the values recorded while acting, on the scale that the soft loss uses."""
    settings = agent.settings
    steps = agent.memory.get_trajectories(slots, settings.n_step)
    # The base method, because a variant's own may read states, which are not gathered here.
    rewards, discounts = Agent.rewards_and_discounts(agent, steps)
    rewards = apply_life_penalty(rewards, steps, settings.life_penalty)
    returns = lambda_returns(
        rewards, discounts, steps.values[:, 1:], settings.trace_decay, steps.lengths
    )
    scale = np.maximum(steps.values[:, 0] / losses.RELATIVE_ERROR_THRESHOLD, 1)
    return (returns - steps.action_outputs) / scale
