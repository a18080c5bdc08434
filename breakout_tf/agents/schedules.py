"""Schedules. `progress` is the fraction of the run's budget that is spent."""

import numpy as np

from breakout_tf.config.settings import Settings

FINAL_LEARNING_RATE_FACTOR = 0.03


def compute_learning_rate(settings: Settings, progress: float) -> float:
    """Constant, then decaying linearly over the last `decay_fraction` of the run."""
    breakpoints = [1 - settings.decay_fraction, 1 + 1e-9]
    factor = np.interp(progress, breakpoints, [1, FINAL_LEARNING_RATE_FACTOR])
    return settings.learning_rate * float(factor)


def compute_epsilon(settings: Settings, progress: float) -> float:
    """Decaying linearly over the first `explore_fraction` of the run, then constant."""
    breakpoints = [-1e-12, settings.explore_fraction]
    return float(np.interp(progress, breakpoints, [settings.epsilon_start, settings.epsilon_end]))
