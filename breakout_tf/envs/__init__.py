"""Vector environments: actions in; states, unclipped rewards and terminations out."""

from typing import Any

from breakout_tf.envs.ale_env import EmulatorEnv
from breakout_tf.envs.pygame_env import PyGameEnv
from breakout_tf.envs.simulator.env import SimulatorEnv
from breakout_tf.envs.vector_env import Outcome, VectorEnv
from breakout_tf.errors import BreakoutError, make_unknown_name_error, validate_number

__all__ = ["ENV_CLASSES", "Outcome", "SimulatorEnv", "VectorEnv", "make_games"]

ENV_CLASSES: dict[str, type[VectorEnv]] = {"atari": EmulatorEnv, "pygame": PyGameEnv}


def make_games(
    game: str = "atari", count: int = 1, seed: int = 0, *, simulator: bool = False, **options: Any
) -> VectorEnv:
    """`count` environments that step together. `VectorEnv` has the options."""
    if game not in ENV_CLASSES:
        raise make_unknown_name_error("game", game, ENV_CLASSES)
    if simulator and game != "atari":
        raise BreakoutError(f"simulator=True needs game='atari', not {game!r}.")
    count = validate_number("count", count, int, 1, 1024)
    env_class = SimulatorEnv if simulator else ENV_CLASSES[game]
    return env_class(count, validate_number("seed", seed, int, 0), **options)
