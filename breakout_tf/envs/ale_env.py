"""Atari Breakout in the Arcade Learning Environment's emulator, on ale-py's native threads."""

import math
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, groupby

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv

from breakout_tf.envs.preprocessing import convert_to_grayscale, downsample_frames
from breakout_tf.envs.vector_env import AtariEnv
from breakout_tf.resources import EMULATOR_THREADS

# Constructing an emulator takes 0.1 s, which no signal can interrupt, and seeding it as long again.
# Between groups Ctrl-C is handled, and one group is seeded while the next is constructed.
# Each group also has its own thread, so the emulators use any core that the learner leaves idle.
GROUP_SIZE = 16

ALEInterface.setLoggerMode(LoggerMode.Error)


class EmulatorEnv(AtariEnv):
    def _reset(self, rng: np.random.Generator) -> np.ndarray:
        self._groups: list[tuple[AtariVectorEnv, list[int]]] = []
        seed = int(rng.integers(2**30))
        resets: list[Future] = []
        # Constructing a group holds the GIL, so a shared thread could not start the next seeding.
        with ThreadPoolExecutor(self.count) as pool:
            for sticky, members in groupby(range(self.count), self.sticky_probs.item):
                for indices in batched(members, GROUP_SIZE, strict=False):
                    emulators = self._make_emulators(len(indices), sticky)
                    self._groups.append((emulators, list(indices)))
                    resets.append(pool.submit(emulators.reset, seed=seed + indices[0]))
        results = (reset.result() for reset in resets)
        observations, self.lives, self.frame_counts = _concatenate_results(results)
        return self._preprocess(observations)

    def _make_emulators(self, count: int, sticky: float) -> AtariVectorEnv:
        scale = 1 if self.color else 2
        return AtariVectorEnv(
            "breakout",
            count,
            num_threads=min(count, math.ceil(EMULATOR_THREADS * count / self.count)),
            repeat_action_probability=sticky,
            max_num_frames_per_episode=self.max_frames,
            noop_max=self.MAX_NOOP_FRAMES,
            frameskip=self.frames_per_step,
            img_height=self.SCREEN_SHAPE[0] // scale,
            img_width=self.SCREEN_SHAPE[1] // scale,
            grayscale=not self.color,
            stack_num=1,
            maxpool=False,  # Breakout does not flicker.
            reward_clipping=False,  # Scores stay unclipped; the agent clips its rewards.
            use_fire_reset=False,  # It would serve only the first of the five balls.
            autoreset_mode="SameStep",  # Every step is then a transition.
        )

    def _send(self, actions: np.ndarray) -> None:
        actions = self._force_serves(actions)
        for emulators, indices in self._groups:
            emulators.send(actions[indices])

    def _receive(self) -> tuple[np.ndarray, ...]:
        results = (emulators.recv() for emulators, _ in self._groups)
        observations, rewards, *masks, lives, self.frame_counts = _concatenate_results(results)
        life_lost, self.lives = lives < self.lives, lives
        return self._preprocess(observations), rewards, life_lost, *masks

    def _preprocess(self, observations: np.ndarray) -> np.ndarray:
        if not self.color:
            return self._crop(observations[:, 0])
        self.screens = observations[:, 0]
        return self._crop(downsample_frames(convert_to_grayscale(self.screens)))


def _concatenate_results(results: Iterable[tuple]) -> list[np.ndarray]:
    """Of each group's info, the lives and the frame counts are kept."""
    rows = [(*arrays, info["lives"], info["episode_frame_number"]) for *arrays, info in results]
    return [np.concatenate(column) for column in zip(*rows, strict=True)]
