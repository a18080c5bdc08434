"""The PyGame Breakout as a vector environment."""

import numpy as np

from breakout_tf.envs import pygame_game
from breakout_tf.envs.preprocessing import convert_to_grayscale, downsample_frames
from breakout_tf.envs.vector_env import VectorEnv


class PyGameEnv(VectorEnv):
    ACTIONS = ("RIGHT", "LEFT")
    MIRRORED_ACTIONS = (1, 0)
    SCREEN_SHAPE = (pygame_game.SIZE, pygame_game.SIZE, 3)
    CROPS = dict.fromkeys((False, True), np.s_[0:84, 0:84])
    PADDLE_ROW = pygame_game.PADDLE_TOP + 1
    PERFECT_SCORE = pygame_game.BRICK_COUNT
    MAX_STEPS = pygame_game.MAX_STEPS

    def _reset(self, rng: np.random.Generator) -> np.ndarray:
        self._games = [
            pygame_game.PyGameBreakout(None, sticky, self.frames_per_step, self.max_frames)
            for sticky in self.sticky_probs.tolist()
        ]
        return self._preprocess([g.reset(seed=int(rng.integers(2**30)))[0] for g in self._games])

    def _receive(self) -> tuple[np.ndarray, ...]:
        screens, results = [], []
        for game, action in zip(self._games, self._actions.tolist(), strict=True):
            screen, reward, terminated, truncated, _ = game.step(action)
            screens.append(game.reset()[0] if terminated or truncated else screen)
            results.append((int(reward), terminated, terminated, truncated))
        return self._preprocess(screens), *map(np.array, zip(*results, strict=True))

    def _preprocess(self, screens: list[np.ndarray]) -> np.ndarray:
        if self.color:
            self.screens = np.array(screens)
        frames = [downsample_frames(convert_to_grayscale(screen[None])) for screen in screens]
        return self._crop(np.concatenate(frames))
