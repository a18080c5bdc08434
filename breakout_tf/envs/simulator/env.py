"""The simulator as a vector environment, with the emulator's frame skip, resets and time limit."""

import numpy as np

from breakout_tf.envs.jit import jit
from breakout_tf.envs.simulator import rendering, rules
from breakout_tf.envs.vector_env import AtariEnv
from breakout_tf.errors import BreakoutError


class SimulatorEnv(AtariEnv):
    def _reset(self, rng: np.random.Generator) -> np.ndarray:
        if self.color:
            raise BreakoutError(
                "The simulator draws no RGB screens. color=True needs the emulator."
            )
        self.rng = rng
        self.games = np.zeros(self.count, rules.GAME_DTYPE)
        self._drawn_bricks = np.zeros_like(self.games["bricks"], order="C")
        self._walls = np.zeros((self.count, *self.get_frame_shape(self.coarse)), np.uint8)
        return self.reset_games(np.ones(self.count, bool))

    def _receive(self) -> tuple[np.ndarray, ...]:
        rewards, life_lost, terminated, truncated = self.advance_games(self._actions)
        return self.reset_games(terminated | truncated), rewards, life_lost, terminated, truncated

    def advance_games(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        """One step with no reset: the rewards and the masks life_lost, terminated and truncated."""
        games = self.games
        scores, lives = games["score"].copy(), games["lives"].copy()
        repeats = self.rng.random((self.count, self.frames_per_step)) < self.sticky_probs[:, None]
        _step_games(games, self._force_serves(actions), repeats, self.max_frames)
        rewards, life_lost = games["score"] - scores, games["lives"] < lives
        return rewards, life_lost, games["lives"] == 0, games["frame_count"] >= self.max_frames

    def reset_games(self, mask: np.ndarray) -> np.ndarray:
        """Reset the games in `mask`, and return every game's frame."""
        noop_frames = self.rng.integers(self.MAX_NOOP_FRAMES + 1, size=self.count)
        _reset_games(self.games, mask, noop_frames)
        return _draw_frames(self.games, self._drawn_bricks, self._walls)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """With `rng`, the whole state. A checkpoint restores it in place, under these keys."""
        return {
            "games": self.games,
            "frames": self.frames,
            "states": self.states,
            "first": self.first,
            "scores": self._scores,
            "lengths": self._lengths,
            "life_steps": self.life_steps,
        }


@jit
def _step_games(
    games: np.ndarray, actions: np.ndarray, repeats: np.ndarray, max_frames: int
) -> None:
    """`repeats` marks the sticky frames, which execute the previous frame's action."""
    for index in range(len(games)):
        game = games[index]
        for is_repeat in repeats[index]:
            if not is_repeat:
                game.last_action = actions[index]
            rules.advance_frame(game, game.last_action)
            if game.lives == 0 or game.frame_count >= max_frames:
                break


@jit
def _reset_games(games: np.ndarray, mask: np.ndarray, noop_frames: np.ndarray) -> None:
    for index in range(len(games)):
        if mask[index]:
            rules.reset_game(games[index], noop_frames[index])


@jit
def _draw_frames(games: np.ndarray, drawn_bricks: np.ndarray, walls: np.ndarray) -> np.ndarray:
    frames = np.empty_like(walls)
    for index in range(len(games)):
        rendering.draw_frame(games[index], drawn_bricks[index], walls[index], frames[index])
    return frames
