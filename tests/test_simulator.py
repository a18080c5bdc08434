import sys

import gymnasium
import numpy as np
import pytest
from conftest import ROOT
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import breakout_tf as bt
from breakout_tf.envs.simulator import rules

sys.path.append(str(ROOT / "benchmarks"))
from exactness import compare_with_emulator


def test_it_matches_the_emulator_through_both_walls():
    result = compare_with_emulator(count=6, step_count=15_000, seed=1, every_frame=True)
    assert result["differing_rewards"] == result["differing_lives"] == 0
    assert result["differing_pictures"] <= result["pictures"] / 10_000
    assert result["max_score"] > rules.WALL_POINTS + 100
    assert result["half_widths"] == [6, 8] and result["serves"] == [0, 1, 2, 3]


def test_it_matches_the_emulator_in_coarse_frames_and_at_the_time_limit():
    result = compare_with_emulator(count=2, step_count=700, seed=1, coarse=True, max_steps=300)
    assert result["differing_rewards"] == result["differing_lives"] == 0
    assert result["differing_pictures"] == 0 and result["episodes"] >= 4


def test_no_op_starts_give_the_four_openings():
    env = bt.make_games(count=64, simulator=True)
    assert 20 < env.games["noop_frames"].max() <= 30
    for _ in range(4):
        env.step(np.zeros(64, int))
    assert len(np.unique(env.states, axis=0)) == 4


def test_a_sticky_frame_repeats_the_previous_frames_action():
    env = bt.make_games(count=1_000, simulator=True, sticky=0.25, every_frame=True)
    env.life_steps[:] = env.SERVE_STEPS
    env.step(np.full(1_000, rules.LEFT))
    assert (env.games["knob"] == rules.KNOB_START).mean() == pytest.approx(0.25, abs=0.04)
    did_move = env.games["knob"] > rules.KNOB_START
    env.step(np.full(1_000, rules.NOOP))
    moved_again = env.games["knob"] > rules.KNOB_START + rules.KNOB_STEP
    assert moved_again[did_move].mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("options", [{"color": True}, {"game": "pygame"}])
def test_what_it_cannot_simulate_is_refused(options):
    with pytest.raises(bt.BreakoutError, match="needs"):
        bt.make_games(simulator=True, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_gymnasium_environment_follows_its_autoreset_mode(mode):
    env = gymnasium.make_vec("SimulatedBreakout-v0", num_envs=3, autoreset_mode=mode)
    first_states, _ = env.reset(seed=0)
    assert first_states.shape == (3, 82, 72, 4) and first_states in env.observation_space
    actions, terminated = np.full(3, rules.LEFT), np.zeros(3, bool)
    while not terminated.any():
        states, _, terminated, truncated, info = env.step(actions)
        assert not truncated.any()
    index = terminated.argmax()
    if mode == AutoresetMode.SAME_STEP:
        assert (info["final_obs"][index] != first_states[index]).any()
        assert info["final_info"]["lives"][index] == 0 and (info["_final_obs"] == terminated).all()
    else:
        assert info["lives"][index] == 0 and (states[index] != first_states[index]).any()
    if mode == AutoresetMode.NEXT_STEP:
        states, rewards, terminated, _, info = env.step(actions)
        assert not rewards[index] and not terminated[index]
    if mode == AutoresetMode.DISABLED:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(actions)
        states, info = env.reset(options={"reset_mask": terminated})
    assert (states[index] == first_states[index]).all() and info["lives"][index] == 5


def test_the_gymnasium_environment_repeats_with_a_seed_and_works_under_wrappers():
    def collect_episodes(seed):
        env = gymnasium.make_vec("SimulatedBreakout-v0", 4, sticky=0.25, max_episode_steps=150)
        env = wrappers.RecordEpisodeStatistics(env)
        env = wrappers.DictInfoToList(wrappers.ClipReward(wrappers.FlattenObservation(env), 0, 1))
        env.reset(seed=seed)
        env.action_space.seed(0)
        infos = [info for _ in range(320) for info in env.step(env.action_space.sample())[4]]
        return [(i["episode"]["r"], i["episode"]["l"]) for i in infos if "episode" in i]

    episodes = collect_episodes(0)
    assert episodes == collect_episodes(0) != collect_episodes(1)
    assert len(episodes) >= 8 and 140 < max(length for _, length in episodes) <= 150
