import json
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    assert_same_state,
    make_cli_options,
    make_pygame_settings,
    make_random_states,
    make_test_settings,
    run_python,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import breakout_tf as bt
from breakout_tf.backend import keras, tf
from breakout_tf.cli import main

layers = keras.layers


def make_encoder(*extra_layers):
    convolution = layers.Conv2D(4, 6, 3, activation="tanh")
    return keras.Sequential(
        [convolution, *extra_layers, layers.Flatten(), layers.Dense(16, "relu")]
    )


def assert_same_values(model, *agents):
    states = make_random_states(model)
    for agent in agents:
        np.testing.assert_allclose(
            bt.load_policy(agent).values(states), model(states)[0], atol=1e-5
        )


@pytest.mark.parametrize("name", bt.PRESETS)
def test_an_encoder_and_an_optimizer_train_resume_and_export(name):
    def make_trainer(run):
        schedule = keras.optimizers.schedules.ExponentialDecay(1e-3, 10, 0.5)
        encoder = make_encoder(layers.BatchNormalization(), layers.Dropout(0.1))
        options = {"encoder": encoder, "optimizer": keras.optimizers.RMSprop(schedule)}
        return bt.Trainer(
            make_test_settings(name, steps=160, game="atari", simulator=True), run, **options
        )

    uninterrupted = make_trainer(None)
    uninterrupted.train(show=False)
    for steps in (100, 60):
        with make_trainer("run") as trainer:
            trainer.train(steps, show=False)
    assert_same_state(trainer, uninterrupted)
    optimizer, model = trainer.agent.optimizer, trainer.agent.model
    assert (updates := int(optimizer.iterations)) > 0
    assert float(optimizer.learning_rate) == pytest.approx(1e-3 * 0.5 ** (updates / 10))
    assert np.any(model.get_layer("encoder").layers[1].moving_mean)
    assert_same_values(model, trainer.policy, "run", trainer.policy.export("agent"))


def test_an_optimizers_own_learning_rate_is_used():
    trainer = bt.Trainer(make_pygame_settings("classic"), optimizer=keras.optimizers.SGD(0.0))
    weights = trainer.agent.model.get_weights()
    trainer.train(show=False)
    assert all(map(np.array_equal, weights, trainer.agent.model.get_weights()))


def test_a_pretrained_encoder_is_copied_and_frozen_layers_stay_frozen():
    encoder = make_encoder()
    encoder.build((None, 42, 42, 4))
    encoder.layers[0].trainable, weights = False, encoder.get_weights()
    bt.Trainer(make_pygame_settings("classic"), "run", encoder=encoder)
    trainer = bt.Trainer(run="run")
    trainer.train(show=False)
    trained = trainer.agent.model.get_layer("encoder").get_weights()
    assert list(map(np.array_equal, weights, trained)) == [True, True, False, False]
    assert all(map(np.array_equal, weights, encoder.get_weights()))


class Unregistered(layers.Layer):
    def call(self, x):
        return x


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "small"}, "instance of keras.Layer"),
        ({"optimizer": "adam"}, "instance of keras.Optimizer"),
        ({"encoder": Unregistered()}, "register_keras_serializable"),
        ({"encoder": layers.Lambda(lambda x: x)}, "safe mode"),
        ({"encoder": layers.Conv2D(4, 99)}, "must accept"),
        ({"encoder": layers.Flatten(), "middle_filters": 8}, "needs the stock encoder"),
        ({"optimizer": keras.optimizers.SGD(), "learning_rate": 0.1}, "needs the stock optimizer"),
        ({"initial_agent": "classic"}, "initial_agent has coarse=False"),
    ],
)
def test_invalid_parts_are_refused_before_a_run_is_created(options, message):
    with pytest.raises(bt.BreakoutError, match=message):
        bt.Trainer("fast", "run", **options)
    assert not Path("run").exists()


def test_the_policy_is_the_network_that_a_variant_trained():
    @bt.variant
    class Tanh(bt.DQN):
        def __init__(self, settings, rng):
            super().__init__(settings, rng)
            for layer in self.model.layers:
                if isinstance(layer, layers.Conv2D):
                    layer.activation = keras.activations.tanh

    with bt.Trainer(make_test_settings(variant="Tanh"), "run") as trainer:
        trainer.train(show=False)
    assert trainer.agent.behavior_model.layers[2].activation is keras.activations.tanh
    assert_same_values(trainer.agent.model, trainer.policy, "run", trainer.policy.export("agent"))
    code = "import breakout_tf as bt; print(bt.load_policy('agent').network.layers[2].activation)"
    assert "tanh" in run_python(code)
    Path("agent/network.json").unlink()
    with pytest.raises(bt.BreakoutError, match="missing"):
        bt.load_policy("agent")


@pytest.mark.parametrize("name", ["fast", "classic", "pygame"])
def test_a_warm_start_fills_every_network_and_applies_only_to_a_new_run(name):
    changes = {"parallel_games": 2, "memory_size": 256, "warmup": 8, "update_every": 8}
    bt.Trainer(bt.load_policy(name).settings, "run", **changes).close()  # Untrained, so still new.
    with bt.Trainer(run="run", initial_agent=name, **changes) as trainer:
        agent = trainer.agent
        models = [agent.model, agent.behavior_model] + [agent.target_model] * (name == "classic")
        for model in models:
            assert_same_values(model, name)
        trainer.train(40, show=False)
    assert trainer.settings == bt.load_policy(name).settings.replace(**changes)
    assert_same_state(bt.Trainer(run="run", initial_agent=name, **changes), trainer)


def make_plain_model(action_count=4):
    body = [layers.Rescaling(1 / 255), make_encoder(), layers.Dense(action_count)]
    return keras.Sequential([keras.Input((42, 36, 4)), *body])


def test_a_plain_keras_model_is_an_agent():
    model = make_plain_model()
    states = make_random_states(model)
    with bt.Trainer(run="run", initial_agent=model, memory_size=256, warmup=32) as trainer:
        for agent in (model, bt.load_policy(model).export("agent"), "run"):
            np.testing.assert_allclose(
                bt.load_policy(agent).values(states), model(states), atol=1e-6
            )
        trainer.train(64, show=False)
    assert_same_state(bt.Trainer(run="run"), trainer)
    assert "cut short" in bt.watch(model, max_steps=10).caption
    assert bt.look_inside(model, max_steps=20).q_values.shape[1] == 4


def test_an_evaluation_shows_a_paddle_that_never_leaves_a_corner():
    model = make_plain_model()
    model.layers[-1].bias.assign([0, 0, 0, 100])
    result = bt.evaluate(model, 1, epsilon=0, max_steps=50)
    assert result.action_frequencies == {"NOOP": 0, "FIRE": 0, "RIGHT": 0, "LEFT": 1}
    assert "LEFT 100%" in repr(result)


def test_a_plain_model_of_the_wrong_shape_is_refused():
    for model, message in [
        (make_plain_model(3), "one value per action"),
        (make_encoder(), "keras.Input"),
    ]:
        with pytest.raises(bt.BreakoutError, match=message):
            bt.evaluate(model)


def test_a_callback_sees_each_episode_and_can_stop_training():
    events = []

    class StopEarly(bt.callbacks.Callback):
        def on_train_begin(self, logs):
            events.append("begin")

        def on_episode_end(self, episode, logs):
            events.append(logs["score"])
            self.trainer.stop_training = episode >= 2

        def on_train_end(self, logs):
            events.append("end")

    trainer = bt.Trainer(make_pygame_settings(steps=10**6), "run")
    trainer.train(show=False, callbacks=[StopEarly()])
    assert events == ["begin", *trainer.history["score"], "end"] and 3 <= len(trainer.history) < 7
    assert bt.Trainer(run="run").steps == trainer.steps
    with pytest.raises(bt.BreakoutError, match=r"instances of bt\.callbacks\.Callback"):
        bt.Trainer(make_pygame_settings()).train(callbacks=[keras.callbacks.EarlyStopping()])


def test_evaluate_keeps_the_best_export_across_a_resume_and_is_not_training_time(monkeypatch):
    scores, evaluate, policies, clock = iter([1, 5, 2, 3]), bt.evaluate, [], time.perf_counter

    def evaluate_slowly(policy, games, **options):
        policies.append(policy)
        result = evaluate(policy, games, **options)
        result.scores[:] = [next(scores)]
        return result

    monkeypatch.setattr(bt.callbacks, "evaluate", evaluate_slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1_000 * len(policies))
    for steps in (240, None):
        with bt.Trainer(make_test_settings(), "run") as trainer:
            callback = bt.callbacks.Evaluate(120, 1, "best", max_steps=5)
            trainer.train(steps, show=False, callbacks=[callback])
    results = [(evaluation["step"], evaluation["mean"]) for evaluation in trainer.evaluations]
    assert results == [(120, 1), (240, 5), (360, 2), (400, 3)] and trainer.seconds < 1_000
    assert_same_values(policies[1].model, "best")
    without_callback = bt.Trainer(make_test_settings())
    without_callback.train(show=False)
    assert_same_state(trainer, without_callback)


def test_an_interrupt_during_an_evaluation_is_prompt_and_saves(monkeypatch):
    def interrupt(*_, **__):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("The signal was deferred.")

    monkeypatch.setattr(bt.callbacks, "evaluate", interrupt)
    with pytest.raises(KeyboardInterrupt, match="step 100 and saved"):
        bt.Trainer(make_test_settings(), "run").train(callbacks=[bt.callbacks.Evaluate(100)])
    assert bt.Trainer(run="run").steps == 100


def read_events(directory):
    accumulator = EventAccumulator(str(directory), {"tensors": 0}).Reload()
    return {
        tag: {event.step: tf.make_ndarray(event.tensor_proto) for event in accumulator.Tensors(tag)}
        for tag in accumulator.Tags()["tensors"]
    }


def test_tensorboard_reads_the_logs_of_the_command():
    options = (
        "--run run --tensorboard logs --evaluate-every 200 --evaluate-games 1 --best-export best"
    )
    assert main(["train", *options.split(), *make_cli_options(400), "--coarse"]) == 0
    events, trainer = read_events("logs"), bt.Trainer(run="run")
    assert events["train/score"] == {400: pytest.approx(trainer.history["score"].mean())}
    assert events["evaluation/score"] == {e["step"]: e["mean"] for e in trainer.evaluations}
    assert events["train/loss"][400] and events["train/mean_q"][400]
    action_counts = events["train/actions"][400][:, 2]
    assert len(action_counts) == 2 and action_counts.sum() == 400
    assert json.loads(Path("best/agent.json").read_text())["game"] == "pygame"


def test_a_sweep_carries_custom_layers_an_initial_agent_and_callbacks():
    @keras.saving.register_keras_serializable("test")
    class Square(layers.Layer):
        def call(self, x):
            return x * x

    options = {"encoder": make_encoder(Square()), "optimizer": keras.optimizers.SGD(0.0)}
    initial_agent = bt.Policy(make_pygame_settings(seed=7, **options))
    callbacks = [bt.callbacks.TensorBoard("logs")]
    out = bt.sweep({"mine": "fast"}, 1, "out", initial_agent=initial_agent, callbacks=callbacks)
    assert_same_values(initial_agent.model, out / "mine/seed0")
    assert "train/loss" in read_events("logs/mine/seed0")
    assert "encoder=encoder" in bt.compare(out).table.loc["mine", "command"]
