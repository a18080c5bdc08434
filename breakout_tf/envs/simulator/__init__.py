"""An exact simulator of Atari Breakout, compiled with Numba."""
