"""Loss functions: pure functions of tensors that return one loss per transition."""

from breakout_tf.backend import keras, tf

SOFT_CLIP_RANGE = 0.2
# Above this state value, errors are relative to it. Values are several times larger with the ball
# behind the wall, and those errors would otherwise dominate the gradient.
RELATIVE_ERROR_THRESHOLD = 2.0


def compute_huber_loss(q: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """e ** 2 / 2 up to |e| = 1, and linear beyond: the clipped error of Mnih et al. (2015)."""
    return keras.losses.huber(targets[:, None], q[:, None])


def compute_soft_q_loss(
    q: tf.Tensor,
    values: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    old_advantages: tf.Tensor,
    temperature: float,
    value_weight: float,
) -> tf.Tensor:
    """The squared error of Q = V + T * log(pi), as a value loss and a policy loss.

    The gradient through log(pi) is a policy gradient (Schulman, Chen and Abbeel 2017). It is a
    hundredth of V's, so it is standardized and clipped as in PPO.
    """
    advantages = q - values
    td_errors = targets - values - tf.stop_gradient(advantages)
    td_errors /= tf.stop_gradient(tf.maximum(values / RELATIVE_ERROR_THRESHOLD, 1.0))
    standardized_errors = tf.stop_gradient(standardize(td_errors, weights))
    log_ratios = (advantages - old_advantages) / temperature
    surrogate = compute_clipped_surrogate(log_ratios, standardized_errors, SOFT_CLIP_RANGE)
    return value_weight * td_errors**2 - surrogate


def compute_clipped_surrogate(
    log_ratios: tf.Tensor, advantages: tf.Tensor, clip_range: float
) -> tf.Tensor:
    """min(r * A, clip(r, 1 - c, 1 + c) * A), with r = pi / pi_old (Schulman et al. 2017).

    At r = 1 its gradient is the policy gradient. A `clip_range` of 0 disables the clip.
    """
    ratios = tf.exp(log_ratios)
    clipped = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range) if clip_range else ratios
    return tf.minimum(ratios * advantages, clipped * advantages)


def compute_entropy(log_probs: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(tf.exp(log_probs) * log_probs, axis=1)


def standardize(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """To a weighted mean of 0 and a weighted variance of 1."""
    weights /= tf.reduce_mean(weights)
    deviations = values - tf.reduce_mean(weights * values)
    return deviations / (tf.sqrt(tf.reduce_mean(weights * tf.square(deviations))) + 1e-6)
