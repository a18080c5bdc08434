"""Adam, with Muon for the convolution kernels.

Keras' optimizers make a pass over the weights for each term, where TensorFlow's Adam kernel makes
one in total. At small batch sizes that is a large part of an update. Keras' Muon also skips
convolution kernels.

There is no weight decay: at these learning rates it erases all but the most recent experience.
"""

from breakout_tf.backend import keras, tf

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1.5e-5
MUON_RATE_FACTOR = 0.8  # The root mean square of a Muon step, relative to the learning rate.
WARMUP_UPDATES = 20  # The rate rises linearly while the moment estimates have a high variance.
NEWTON_SCHULZ_STEPS = 4


class Optimizer:
    def __init__(self, weights: list[keras.Variable], muon: bool) -> None:
        self.weights, self.muon = weights, muon
        self.updates = tf.Variable(0.0)
        self.means, self.squares = (
            [tf.Variable(tf.zeros_like(weight)) for weight in weights] for _ in range(2)
        )
        self.variables = [self.updates, *self.means, *self.squares]

    def apply(self, gradients: list[tf.Tensor], learning_rate: tf.Tensor) -> None:
        updates = self.updates.assign_add(1.0)
        learning_rate *= tf.minimum(1.0, updates / WARMUP_UPDATES)
        beta_1_power, beta_2_power = BETA_1**updates, BETA_2**updates
        for weight, gradient, mean, square in zip(
            self.weights, gradients, self.means, self.squares, strict=True
        ):
            if self.muon and (weight.ndim == 4 or _is_narrow_matrix(weight)):
                direction = gradient + BETA_1 * mean.assign(BETA_1 * mean + gradient)  # Nesterov.
                weight.value.assign_sub(MUON_RATE_FACTOR * learning_rate * orthogonalize(direction))
            else:
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.value.handle,
                    m=mean.handle,
                    v=square.handle,
                    beta1_power=beta_1_power,
                    beta2_power=beta_2_power,
                    lr=learning_rate,
                    beta1=BETA_1,
                    beta2=BETA_2,
                    epsilon=EPSILON,
                    grad=gradient,
                )
            if weight.constraint:
                weight.assign(weight.constraint(weight))


def _is_narrow_matrix(weight: keras.Variable) -> bool:
    """A hidden dense layer where Muon is cheap: its cost grows with the shorter side squared."""
    return weight.ndim == 2 and 16 <= min(weight.shape) <= 64


def orthogonalize(kernel: tf.Tensor) -> tf.Tensor:
    """Muon (Jordan et al. 2024): Newton-Schulz steps bring every singular value near 1.

    The static background then no longer dominates the low-variance directions that encode the
    ball. The result is scaled to a root mean square of about 1.
    """
    matrix = tf.reshape(kernel, (-1, kernel.shape[-1]))
    is_wide = kernel.shape.rank == 2 and matrix.shape[0] < matrix.shape[1]
    matrix = tf.transpose(matrix) if is_wide else matrix
    matrix /= tf.norm(matrix) + 1e-12
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix @= 3.4445 * tf.eye(gram.shape[0]) - 4.775 * gram + 2.0315 * gram @ gram
    matrix = tf.transpose(matrix) if is_wide else matrix
    return tf.reshape(matrix * max(matrix.shape) ** 0.5, kernel.shape)
