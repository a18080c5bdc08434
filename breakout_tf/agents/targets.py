"""Bootstrap values, returns and action sampling, as pure functions of NumPy arrays.

Each step has its own discount: gamma, or 0 where a life or the episode ended.
"""

from typing import Any

import numpy as np

from breakout_tf.errors import BreakoutError


def td_targets(rewards: Any, discounts: Any, next_values: Any) -> Any:
    """y = r + discount * V(s'). With V = max Q, this is Q-learning (Mnih et al. 2015).

    Arrays or tensors. A one-step batch's (batch, 1) columns combine with (batch,) vectors.
    """
    operands = [rewards, discounts, next_values]
    shapes = [tuple(np.shape(operand)) for operand in operands]
    if len(set(shapes) - {()}) > 1:  # Broadcasting would give a (batch, batch) matrix.
        operands = [x[:, 0] if s[1:] == (1,) else x for x, s in zip(operands, shapes, strict=True)]
        if len({tuple(np.shape(operand)) for operand in operands} - {()}) > 1:
            raise BreakoutError(
                "rewards, discounts and next_values need one number per transition, and have the "
                f"shapes {shapes}. Reduce Q-values with state_values, and use lambda_returns for "
                "several steps."
            )
    return operands[0] + operands[1] * operands[2]


def state_values(q: np.ndarray, temperature: float = 0.0) -> np.ndarray:
    """V = max Q, or the soft maximum T * log(sum(exp(Q / T)))."""
    if not temperature:
        return q.max(axis=1)
    return temperature * np.logaddexp.reduce(q / temperature, axis=1)


def double_values(online_q: np.ndarray, target_q: np.ndarray) -> np.ndarray:
    """V(s') = Q_target(s', argmax Q_online(s')) (van Hasselt et al. 2016).

    The maximum of noisy estimates is biased upwards. A second network's estimate is not.
    """
    return target_q[np.arange(len(target_q)), online_q.argmax(axis=1)]


def lambda_returns(
    rewards: np.ndarray,
    discounts: np.ndarray,
    next_values: np.ndarray,
    trace_decay: float = 1.0,
    lengths: np.ndarray | None = None,
) -> np.ndarray:
    """G[k] = r[k] + discount[k] * ((1 - lambda) * V[k + 1] + lambda * G[k + 1]), for k = 0.

    Each row is a trajectory, which bootstraps after its first `lengths` steps. Lambda 0 gives the
    one-step target and lambda 1 the n-step return. With a critic's values, the return minus V(s)
    is the generalized advantage estimate (Schulman et al. 2016).
    """
    step_count = rewards.shape[1]
    returns = next_values[:, -1]
    for step in reversed(range(step_count)):
        decay = trace_decay * (step + 1 < (step_count if lengths is None else lengths))
        bootstrap = (1 - decay) * next_values[:, step] + decay * returns
        returns = rewards[:, step] + discounts[:, step] * bootstrap
    return returns.astype(np.float32)


def clip_rewards(rewards: np.ndarray) -> np.ndarray:
    return np.sign(rewards)


def sample_actions(q: np.ndarray, temperature: float, rng: np.random.Generator) -> np.ndarray:
    """Samples from softmax(Q / T) by the Gumbel-max trick. At T = 0 it is greedy."""
    if not temperature:
        return q.argmax(axis=-1)
    return (q + rng.gumbel(0, temperature, q.shape)).argmax(axis=-1)


def compute_episode_returns(rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """The discounted return from each step. It is NaN where the steps end before a termination."""
    returns = np.full(len(rewards) + 1, np.nan)
    for step in reversed(range(len(rewards))):
        returns[step] = rewards[step] + (discounts[step] and discounts[step] * returns[step + 1])
    return returns[:-1]
