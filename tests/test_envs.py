import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import breakout_tf as bt
from breakout_tf.envs import ENV_CLASSES, pygame_game


def track_ball(game):
    return int(game.ball_x < game.paddle_x)


def test_classic_state_is_the_last_four_frames():
    env, rng = bt.make_games("atari", 1), np.random.default_rng(0)
    assert env.states.shape == (1, 82, 72, 4) and env.states.dtype == np.uint8
    assert (env.states == env.states[..., :1]).all()
    for _ in range(20):
        before = env.states
        env.step(rng.integers(4, size=1))
        assert (env.states[..., :3] == before[..., 1:]).all()
    assert (env.states[..., 0] != env.states[..., 3]).any()


@pytest.mark.parametrize("simulator", [False, True])
@pytest.mark.parametrize("sticky", [0, 0.25])
def test_a_policy_that_never_fires_still_loses_five_lives(sticky, simulator):
    env, outcomes = bt.make_games("atari", 1, sticky=sticky, simulator=simulator), []
    while not (outcomes and outcomes[-1].over[0]) and len(outcomes) < 1500:
        outcomes.append(env.step([0]))
    assert sum(outcome.terminal[0] for outcome in outcomes) == 5
    assert env.first[0] and (env.states == env.states[..., :1]).all()


@pytest.mark.parametrize("options", [{}, {"simulator": True}, {"game": "pygame"}])
def test_sticky_actions_delay_the_paddle_in_their_fraction_of_the_environments(options):
    env, centers = bt.make_games(count=4, sticky=0.5, sticky_fraction=0.5, **options), []
    row = env.PADDLE_ROW // 2 - env.CROPS[False][0].start
    for step in range(14):
        env.step([env.ACTIONS.index("LEFT" if step % 2 else "RIGHT")] * 4)
        centers.append((env.frames[:, row] > 0).argmax(axis=1))
    # Alternating actions give a period of two steps, unless frames repeat them at random.
    deviations = np.abs(np.subtract(centers[8:], centers[6:-2])).max(axis=0)
    assert (deviations[:2] > 1).all() and (deviations[2:] <= 1).all()


@pytest.mark.parametrize("options", [{}, {"simulator": True}, {"game": "pygame"}])
def test_a_time_limit_is_not_a_lost_life(options):
    env = bt.make_games(max_steps=10, **options)
    while not (outcome := env.step([0])).over[0]:
        pass
    assert outcome.truncated[0] and not outcome.terminal[0]


def test_the_atari_time_limit_is_when_the_cartridge_stops_serving():
    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(ale_py.roms.get_rom_path("breakout"))

    def can_serve_at(frame):
        while ale.getEpisodeFrameNumber() < frame:
            ale.act(ale_py.Action.NOOP)
        before, screens = ale.cloneState(), set()
        for _ in range(8):
            ale.act(ale_py.Action.FIRE)
            screens.add(ale.getScreenGrayscale().tobytes())
        ale.restoreState(before)
        return len(screens) > 1

    limit = ENV_CLASSES["atari"].MAX_STEPS * ENV_CLASSES["atari"].FRAMES_PER_STEP
    assert can_serve_at(limit - 16) and not can_serve_at(limit)


@pytest.mark.parametrize("actions", [[4], [-1], [0.0], [0, 0], 0, ["LEFT"]])
def test_invalid_actions_are_refused_before_the_emulator_hangs(actions):
    env = bt.make_games("atari", 1)
    with pytest.raises(bt.BreakoutError, match="Invalid actions"):
        env.step(actions)
    with pytest.raises(bt.BreakoutError, match="No step is pending"):
        env.receive()
    assert env.step([0]).lengths == [1]


def test_pygame_passes_check_env_and_opens_no_window():
    check_env(gymnasium.make("PyGameBreakout-v0").unwrapped, skip_render_check=True)
    env = gymnasium.make("PyGameBreakout-v0", render_mode="rgb_array")
    assert (env.reset(seed=0)[0] == env.render()).all()
    assert not pygame_game.pygame.display.get_init()
    with pytest.raises(bt.BreakoutError, match="0 moves right"):
        env.unwrapped.step(2)


def test_pygame_action_0_moves_right_and_1_left():
    game = pygame_game.PyGameBreakout()
    for action, direction in enumerate((1, -1)):
        game.reset(seed=0)
        start = game.paddle_x
        game.step(action)
        assert game.paddle_x - start == pytest.approx(direction * pygame_game.PADDLE_SPEED)


def test_pygame_can_be_cleared_but_not_by_a_fixed_action_sequence():
    def play_episode(seed, select_action):
        game, actions, score, terminated = pygame_game.PyGameBreakout(), [], 0, False
        game.reset(seed=seed)
        while not terminated:
            actions.append(select_action(game))
            _, reward, terminated, truncated, _ = game.step(actions[-1])
            score += reward
            assert not truncated and score == pygame_game.BRICK_COUNT - len(game.bricks)
        return score, actions

    score, path = play_episode(0, track_ball)
    assert score == pygame_game.BRICK_COUNT
    scores = [play_episode(seed, lambda _, moves=iter(path): next(moves))[0] for seed in range(6)]  # noqa: B008
    assert scores[0] == pygame_game.BRICK_COUNT and max(scores[1:]) < 10
