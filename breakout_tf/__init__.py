"""Learn, train and study deep Q-learning on Atari Breakout."""

import gymnasium
import lazy_loader

# The names in __init__.pyi load on first use, because importing TensorFlow takes seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("PyGameBreakout-v0", "breakout_tf.envs.pygame_game:PyGameBreakout")
gymnasium.register(
    "SimulatedBreakout-v0",
    vector_entry_point="breakout_tf.envs.simulator.gymnasium_env:SimulatedBreakout",
)
