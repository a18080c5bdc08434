"""Train one Stable-Baselines3 agent for a time, score it, and print JSON.

.venv-peers/bin/python benchmarks/peers.py NAME SECONDS GAMES
"""

import json
import sys
import time

import ale_py
import gymnasium
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv, WarpFrame
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecMonitor

gymnasium.register_envs(ale_py)

RMSPROP = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
DQN = {"buffer_size": 100_000, "target_update_interval": 1_000, "exploration_final_eps": 0.01}
PPO = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4, "clip_range": 0.1}
# Algorithm, environments and options: the Atari settings of RL Baselines3 Zoo.
PEERS = {
    "a2c": (sb3.A2C, 16, {"ent_coef": 0.01, "vf_coef": 0.25, "policy_kwargs": RMSPROP}),
    "ppo": (sb3.PPO, 8, PPO | {"ent_coef": 0.01}),
    "dqn": (sb3.DQN, 1, DQN | {"learning_starts": 100_000}),
    "ppo-simulator": (sb3.PPO, 8, PPO | {"ent_coef": 0.01}),
}


class SimulatorVecEnv(VecEnv):
    """SimulatedBreakout-v0 under Stable-Baselines3's own vector interface."""

    def __init__(self, num_envs: int) -> None:
        name = "breakout_tf:SimulatedBreakout-v0"
        self.env = gymnasium.make_vec(name, num_envs, autoreset_mode="SameStep")
        super().__init__(num_envs, self.env.single_observation_space, self.env.single_action_space)

    def reset(self) -> np.ndarray:
        return self.env.reset(seed=self._seeds[0])[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple:
        states, rewards, terminated, truncated, info = self.env.step(self.actions)
        dones, infos = terminated | truncated, [{} for _ in states]
        for index in np.flatnonzero(dones):
            infos[index]["terminal_observation"] = info["final_obs"][index]
            infos[index]["TimeLimit.truncated"] = truncated[index]
        return states, rewards, dones, infos

    def get_attr(self, name: str, indices: object = None) -> list:
        return [getattr(self.env, name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: object = None) -> list[bool]:
        return [False] * self.num_envs

    close = set_attr = env_method = lambda *_, **__: None


def score_episode(model: sb3.common.base_class.BaseAlgorithm, seed: int) -> float:
    """The protocol of docs/scoring.md, on the max-pooled 84x84 frames that the peer trained on."""
    rng = np.random.default_rng(seed)
    env = WarpFrame(MaxAndSkipEnv(gymnasium.make("BreakoutNoFrameskip-v4")))
    frame, info = env.reset(seed=seed)
    for _ in range(rng.integers(31)):
        env.unwrapped.ale.act(ale_py.Action.NOOP)
    frames, lives, serves, score, done = [frame] * 4, info["lives"], 2, 0.0, False
    while not done:
        action = model.predict(np.concatenate(frames, axis=-1), deterministic=True)[0]
        action = 1 if serves > 0 else rng.integers(4) if rng.random() < 0.001 else action
        frame, reward, terminated, truncated, info = env.step(action)
        serves = 2 if info["lives"] < lives else serves - 1
        frames, lives = [*frames[1:], frame], info["lives"]
        score, done = score + reward, terminated or truncated
    return score


def main(name: str, seconds: float, games: int) -> None:
    algorithm, count, options = PEERS[name]
    if name.endswith("simulator"):  # Its frames are not those of score_episode, so give 0 games.
        env = VecMonitor(SimulatorVecEnv(count))
    else:
        env = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", count, seed=0), 4)
    model = algorithm("CnnPolicy", env, seed=0, **options)
    curve, start_time = [], time.perf_counter()

    def should_continue(variables: dict, _: dict) -> bool:
        elapsed = round(time.perf_counter() - start_time, 1)
        curve.extend(
            [elapsed, float(i["episode"]["r"])] for i in variables["infos"] if "episode" in i
        )
        return elapsed < seconds

    model.learn(10_000_000, should_continue)
    rate = round(model.num_timesteps / (time.perf_counter() - start_time))
    scores = [score_episode(model, seed) for seed in range(games)]
    result = {"steps": model.num_timesteps, "steps_per_second": rate, "scores": scores}
    print(json.dumps(result | {"version": sb3.__version__, "curve": curve}))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
