import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import make_pygame_settings, run_python

import breakout_tf as bt
from breakout_tf.backend import keras, tf
from breakout_tf.cli import main
from breakout_tf.inference import export
from breakout_tf.inference.evaluation import make_protocol, play_episodes


@pytest.mark.parametrize("game", ["atari", "pygame"])
@pytest.mark.parametrize("name", ["classic", "fast"])
def test_exported_preprocessing_equals_that_of_training(name, game):
    policy = bt.Policy(bt.preset(name, game=game))
    served = tf.saved_model.load(str(policy.export("agent")))
    gray_env, color_env = (
        bt.make_games(game, coarse=policy.settings.coarse, color=color) for color in (False, True)
    )
    screens, rng = [], np.random.default_rng(0)
    for _ in range(120):
        screens = (
            [color_env.screens[0]] * 4
            if color_env.first[0]
            else [*screens[1:], color_env.screens[0]]
        )
        raw = np.array([screens])
        assert (policy.preprocess(raw).numpy() == gray_env.states).all()
        assert (color_env.states == gray_env.states).all()
        np.testing.assert_allclose(served.serve(raw), policy.values(gray_env.states), atol=1e-6)
        action = rng.integers(len(color_env.ACTIONS), size=1)
        gray_env.step(action), color_env.step(action)
    signature = served.signatures["serving_default"]
    np.testing.assert_allclose(signature(screens=raw)["output_0"], served.serve(raw), atol=1e-6)
    for function in (served.serve, served.act, signature):
        with pytest.raises(tf.errors.InvalidArgumentError, match="must be uint8"):
            function(screens=raw / 255)


def test_an_export_plays_with_tensorflow_and_gymnasium_alone():
    bt.load_policy("fast").export("agent")
    code = """
import sys, ale_py, gymnasium, numpy as np, tensorflow as tf
agent = tf.saved_model.load("agent")
env = gymnasium.make("ALE/Breakout-v5", repeat_action_probability=0.0)
screens, score = [env.reset(seed=0)[0]] * 4, 0
for step in range(600):
    action = 1 if step < 2 else int(agent.act(np.array([screens[-4:]]))[0])
    screen, reward, *_ = env.step(action)
    screens.append(screen)
    score += reward
assert "breakout_tf" not in sys.modules
print(score)
"""
    assert float(run_python(code)) >= 5


@pytest.mark.parametrize(("name", "min_score"), [("fast", 15), ("classic", 8), ("pygame", 15)])
def test_shipped_agents_play_well_and_are_small(name, min_score):
    assert bt.evaluate(name, 3, max_steps=800).mean >= min_score
    directory = bt.recorded("reference").parents[1] / name
    assert sum(path.stat().st_size for path in directory.rglob("*")) < 10e6


def test_evaluation_repeats_and_reports_truncated_episodes(run):
    first, second = (bt.evaluate(run, 40, seed=1, epsilon=0.5) for _ in range(2))
    assert first == second and first.games == 40 and len(set(first.scores)) > 1
    truncated = bt.evaluate(run, 2, max_steps=5)
    assert (truncated.truncated, truncated.steps) == (2, 10) and "2 cut short" in repr(truncated)


def make_screens(game, count=1):
    env, screens = bt.make_games(game, color=True), []
    for _ in range(count + 3):
        env.step([len(env.ACTIONS) - 1])
        screens.append(env.screens[0])
    return np.array([screens[index : index + 4] for index in range(count)])


@pytest.mark.parametrize("name", ["fast", "ppo"])
def test_sampled_play_has_the_temperature_of_training(name):
    policy = bt.Policy(make_pygame_settings(name, play_temperature=0))
    protocol = make_protocol(policy, epsilon=0, sample=True)
    assert protocol.temperature == {"fast": bt.preset().temperature, "ppo": 1}[name]
    moves = list(play_episodes(policy, protocol, 4))
    exploration_rate = np.mean([move.action != move.action_values.argmax() for move in moves])
    assert exploration_rate == pytest.approx(0.5, abs=0.15)  # A new policy is nearly uniform.
    first, second = (bt.evaluate(policy, 8, sample=True) for _ in range(2))
    assert first == second and "sampled actions" in repr(first)


def test_a_play_temperature_applies_to_every_way_to_act(run):
    greedy, screens = bt.load_policy(run, play_temperature=0), make_screens("pygame")
    values = greedy.values(screens)
    temperature = float(np.ptp(values) / np.log(3))  # The worse action has probability 1/4.
    assert main(["export", str(run), "agent", "--play-temperature", str(temperature)]) == 0
    policy, served = bt.load_policy("agent"), tf.saved_model.load("agent")
    np.testing.assert_allclose(served.serve(screens), values, atol=1e-6)
    batch = np.repeat(screens, 100, axis=0)
    for act in (policy.act, served.act):
        is_worse = np.array([act(batch) != values.argmax() for _ in range(3)])
        assert is_worse.mean() == pytest.approx(0.25, abs=0.07)
        assert (is_worse[0] != is_worse[1]).any()  # The same samples in every call would loop.
    assert {int(policy.act(screens[0])) for _ in range(40)} == {0, 1}
    moves = play_episodes(policy, make_protocol(policy, epsilon=0, max_steps=20), 8)
    assert any(move.action != move.action_values.argmax() for move in moves)
    assert (
        bt.evaluate(policy, 1, max_steps=5).sample
        and not bt.evaluate(greedy, 1, max_steps=5).sample
    )
    assert (
        (tf.saved_model.load(str(greedy.export("agent"))).act(batch) == values.argmax())
        .numpy()
        .all()
    )
    with pytest.raises(bt.BreakoutError, match="play_temperature"):
        bt.load_policy(run, play_temperature=-1)


def test_the_shipped_serve_is_pure_in_threads_and_as_a_keras_layer():
    directory, screens = str(bt.recorded("reference").parents[1] / "fast"), make_screens("atari", 3)
    served, expected = tf.saved_model.load(directory), bt.load_policy("fast").values(screens)
    with ThreadPoolExecutor(4) as pool:
        for values in pool.map(served.serve, [screens[:2], screens] * 50):
            np.testing.assert_allclose(values, expected[: len(values)], atol=1e-5)
    np.testing.assert_allclose(keras.layers.TFSMLayer(directory)(screens), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["fast", "classic", "pygame"])
def test_an_export_converts_to_litert_with_builtin_operations(name):
    policy = bt.Policy(bt.preset(name))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(policy.export("agent")))
    runner = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    for count in (1, 3):
        screens = make_screens(policy.settings.game, count)
        np.testing.assert_allclose(
            runner(screens=screens)["output_0"], policy.values(screens), atol=1e-5
        )


def test_an_export_killed_at_any_rename_loads_as_the_old_agent_or_the_new(monkeypatch):
    policies = [bt.Policy(make_pygame_settings(seed=seed)) for seed in (0, 1)]
    screens, replace, snapshots = make_screens("pygame"), Path.replace, []
    policies[0].export("agent")

    def replace_and_copy(source, destination):
        replace(source, destination)
        snapshots.append(shutil.copytree("agent", f"snapshot{len(snapshots)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_copy)
        policies[1].export("agent")
    seeds = []
    for directory in snapshots:
        loaded = bt.load_policy(directory)
        seeds.append(loaded.settings.seed)
        expected = policies[seeds[-1]].values(screens)
        np.testing.assert_array_equal(loaded.values(screens), expected)
        if Path(directory, export.GRAPH_FILENAME).exists():
            seed = json.loads(Path(directory, "agent.json").read_text())["seed"]
            served = tf.saved_model.load(directory)
            actual = served.serve(screens)
            np.testing.assert_allclose(actual, policies[seed].values(screens), atol=1e-6)
    assert seeds == sorted(seeds) and set(seeds) == {0, 1}
    assert bt.load_policy(policies[0].export(snapshots[2])).settings.seed == 0
    assert not list(Path(snapshots[2]).glob("export.*"))


def test_an_evaluation_uses_the_emulator_and_records_its_protocol(monkeypatch, capsys):
    monkeypatch.setattr("breakout_tf.envs.SimulatorEnv", None)
    bt.Policy(bt.preset("fast", play_temperature=0.5)).export("agent")
    options = "--games 2 --epsilon 0.05 --sticky 0.25 --max-steps 30 --seed 7 --json"
    assert main(["evaluate", "agent", *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    protocol = {"epsilon": 0.05, "temperature": 0.5, "sticky": 0.25, "max_steps": 30, "seed": 7}
    assert (protocol | {"fire_steps": 2}).items() <= result.items()
    assert sum(result["action_frequencies"].values()) == pytest.approx(1)


def test_an_episode_ends_at_the_perfect_score(monkeypatch):
    policy = bt.load_policy("classic")
    monkeypatch.setattr(policy.env_class, "PERFECT_SCORE", 2)
    result = bt.evaluate(policy, 1)
    assert (result.scores, result.truncated) == ([2], 0)


def test_an_agent_without_action_probabilities_cannot_sample():
    with pytest.raises(bt.BreakoutError, match="without a temperature"):
        bt.evaluate(bt.Policy(make_pygame_settings("classic")), 1, sample=True)


def test_wrong_input_to_a_policy(run):
    policy = bt.load_policy(run)
    with pytest.raises(bt.BreakoutError, match=r"must be uint8.*float64"):
        policy.act(np.zeros((1, 4, 168, 168, 3)))
    with pytest.raises(bt.BreakoutError, match="plays the pygame game"):
        policy.act(np.zeros((1, 4, 210, 160, 3), np.uint8))
    with pytest.raises(bt.BreakoutError, match="cannot play 'atari'"):
        bt.evaluate(policy, game="atari")
    with pytest.raises(bt.BreakoutError, match="Did you mean 'classic'"):
        bt.load_policy("clasic")


def test_exporting_again_keeps_the_users_files(run):
    directory = bt.Policy(bt.preset("a2c")).export("agent")
    (directory / "notes.txt").write_text("mine")
    bt.load_policy(run).export(directory)
    assert bt.load_policy(directory).settings.preset == "fast"
    assert (directory / "notes.txt").read_text() == "mine"


def test_a_corrupt_export_is_refused(run):
    directory = bt.load_policy(run).export("agent")
    for path in [directory / "saved_model.pb", *(directory / "variables").iterdir()]:
        data = path.read_bytes()
        for corrupt in (path.unlink, partial(path.write_bytes, data[: len(data) // 2])):
            corrupt()
            with pytest.raises(bt.BreakoutError, match="missing, truncated or damaged"):
                bt.load_policy(directory)
        path.write_bytes(data)
    (directory / "agent.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(bt.BreakoutError, match="newer"):
        bt.load_policy(directory)
