"""The training loop and its callbacks."""

from breakout_tf.training import callbacks

__all__ = ["callbacks"]
