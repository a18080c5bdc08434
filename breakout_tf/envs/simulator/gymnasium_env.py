"""The simulator as the Gymnasium vector environment `SimulatedBreakout-v0`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from breakout_tf.envs.preprocessing import push_frames
from breakout_tf.envs.simulator.env import SimulatorEnv
from breakout_tf.errors import BreakoutError, validate_number


class SimulatedBreakout(VectorEnv):
    """Observations are states of four frames, rewards are points, and an episode has five lives."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        sticky: float = 0.0,
        coarse: bool = False,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.num_envs = validate_number("num_envs", num_envs, int, 1, 1024)
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._mode, "render_modes": []}
        options = {"sticky": sticky, "coarse": coarse, "max_steps": max_episode_steps}
        self._simulator = SimulatorEnv(self.num_envs, 0, **options)
        self._states = self._simulator.states
        self._done: np.ndarray | None = None  # Episodes that ended and are not reset yet.
        self.single_observation_space = spaces.Box(0, 255, self._states.shape[1:], np.uint8)
        self.single_action_space = spaces.Discrete(len(SimulatorEnv.ACTIONS))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._simulator.rng = self.np_random
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise BreakoutError(f"reset_mask must be {self.num_envs} booleans, not {mask}.")
        self._reset_states(mask)
        self._done = ~mask if self._done is None else self._done & ~mask
        return self._states.copy(), self._make_info()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self._done is None or (self._mode == AutoresetMode.DISABLED and self._done.any()):
            raise ResetNeeded("Call reset() before step().")
        simulator, restarting = self._simulator, self._done
        results = simulator.advance_games(simulator.validate_actions(actions))
        # In next-step mode, the step after an episode's end only resets it.
        rewards, life_lost, terminated, truncated = (result * ~restarting for result in results)
        simulator.life_steps = (simulator.life_steps + 1) * ~(life_lost | restarting)
        self._states = push_frames(self._states, simulator.reset_games(restarting), restarting)
        self._done, final_info = terminated | truncated, {}
        if self._mode == AutoresetMode.SAME_STEP and (done := self._done).any():
            final_states = np.full(self.num_envs, None)
            for index in np.flatnonzero(done):
                final_states[index] = self._states[index].copy()
            final_info = {"final_obs": final_states, "final_info": self._make_info()}
            final_info |= {"_final_obs": done, "_final_info": done}
            self._reset_states(done)
            self._done = np.zeros_like(done)
        info = self._make_info() | final_info
        return self._states.copy(), rewards.astype(np.float64), terminated, truncated, info

    def _reset_states(self, mask: np.ndarray) -> None:
        self._states[mask] = self._simulator.reset_games(mask)[mask, ..., None]
        self._simulator.life_steps[mask] = 0

    def _make_info(self) -> dict[str, np.ndarray]:
        return {
            "lives": self._simulator.games["lives"].copy(),
            "_lives": np.ones(self.num_envs, bool),
        }
