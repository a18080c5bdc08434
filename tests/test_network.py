import platform

import numpy as np
import pytest
from conftest import make_random_states, make_test_settings, run_python

import breakout_tf as bt
from breakout_tf.backend import keras, tf
from breakout_tf.models.compilation import call_padded, optimize_forward
from breakout_tf.models.network import build_model
from breakout_tf.models.optimizer import Optimizer, orthogonalize


def get_layers(network, kind):
    return [layer for layer in network.layers if isinstance(layer, getattr(keras.layers, kind))]


def test_classic_is_as_specified():
    network, classic = bt.build_network(), bt.preset("classic")
    assert (network.input_shape, network.output_shape) == ((None, 82, 72, 4), (None, 4))
    assert network.input.dtype == "uint8" and isinstance(network.layers[1], keras.layers.Lambda)
    convolutions = get_layers(network, "Conv2D")
    shapes = [(c.filters, c.kernel_size[0], c.strides[0]) for c in convolutions]
    assert shapes == [(32, 8, 4), (32, 4, 2), (64, 3, 1)]
    assert all(isinstance(c.kernel_initializer, keras.initializers.HeNormal) for c in convolutions)
    assert [layer.units for layer in get_layers(network, "Dense")] == [512, 4]
    assert (classic.memory_size, classic.warmup, classic.batch_size) == (100_000, 50_000, 32)
    assert (classic.target_period, classic.gamma, classic.steps) == (5_000, 0.99, 1_000_000)
    agent = bt.Trainer(classic).agent
    epsilons = [agent.epsilon(step / classic.steps) for step in (0, 300_000, 600_000, 900_000)]
    assert epsilons == pytest.approx([1, 0.55, 0.1, 0.1])


def test_pygame_is_as_specified():
    network = bt.build_network("pygame")
    assert (network.input_shape, network.output_shape) == ((None, 84, 84, 4), (None, 2))
    shapes = [layer.output.shape[1:] for layer in get_layers(network, "Conv2D")]
    assert shapes == [(20, 20, 32), (9, 9, 64), (7, 7, 64)]


def test_fast_has_the_layers_of_classic():
    network = bt.build_network("fast")
    assert isinstance(network.layers[1], keras.layers.Lambda) and network.output_shape == (None, 4)
    convolutions = get_layers(network, "Conv2D")
    assert [layer.filters for layer in convolutions] == [32, 32, 64]
    assert all(isinstance(c.kernel_initializer, keras.initializers.HeNormal) for c in convolutions)
    assert get_layers(network, "Dense")[0].units == 512


@pytest.mark.parametrize("game", ["atari", "pygame"])
@pytest.mark.parametrize("name", ["classic", "fast"])
def test_every_pixel_reaches_the_output(name, game):
    network = bt.build_network(bt.preset(name, game=game))
    normalize = network.get_layer("normalize")
    pixels = normalize(make_random_states(network, 8))
    with tf.GradientTape() as tape:
        tape.watch(pixels)
        values = keras.Model(normalize.output, network.output)(pixels)
    assert np.abs(tape.gradient(values, pixels)).sum(axis=0).min() > 0


@pytest.mark.parametrize(("game", "coarse"), [("atari", True), ("atari", False), ("pygame", True)])
def test_centering_rolls_the_paddle_to_the_middle_and_marks_the_wall(game, coarse):
    settings = bt.preset("classic", game=game, coarse=coarse, center_paddle=True)
    normalize = bt.build_network(settings).get_layer("normalize")
    env, rng = bt.make_games(game, 3, coarse=coarse), np.random.default_rng(0)
    for _ in range(8):
        env.step(rng.integers(len(env.ACTIONS), size=3))
    height, width = env.states.shape[1:3]
    for state, actual in zip(env.states, np.rint(normalize(env.states) * 255), strict=True):
        row = state[(env.PADDLE_ROW // 2 - env.CROPS[coarse][0].start) // (1 + coarse), :, -1]
        paddle_column = int(np.average(np.arange(width), weights=row) + 0.5)
        state[int(0.41 * height) : int(0.91 * height), 0] += 20
        assert (actual == np.roll(state, width // 2 - paddle_column, axis=1)).all()


@pytest.mark.parametrize("name", ["fast", "pygame"])
def test_the_optimized_forward_pass_gives_the_same_values(name):
    model = build_model(bt.preset(name))
    states = make_random_states(model)
    expected = model(states)
    for actual, output in zip(optimize_forward(model)(states), expected, strict=True):
        np.testing.assert_allclose(actual, output, atol=1e-5)


@pytest.mark.parametrize("name", ["classic", "fast"])
def test_keras_global_configuration_has_no_effect(name):
    def train_and_export():
        trainer = bt.Trainer(make_test_settings(name, steps=80, simulator=True))
        trainer.train(show=False)
        policy = bt.load_policy(trainer.policy.export("agent"))
        return np.array(policy.network(make_random_states(policy.model)))

    expected = train_and_export()
    keras.config.set_image_data_format("channels_first")
    keras.config.set_dtype_policy("mixed_float16")
    try:
        np.testing.assert_array_equal(train_and_export(), expected)
        assert keras.config.image_data_format() == "channels_first"
    finally:
        keras.config.set_image_data_format("channels_last")
        keras.config.set_dtype_policy("float32")


def test_hdf5_is_refused_since_it_could_not_be_loaded(tmp_path):
    with pytest.raises(bt.BreakoutError, match=r"ends in \.keras"):
        bt.build_network().save("network.h5")
    assert not list(tmp_path.iterdir())


def test_keras_files_load_in_safe_mode_without_this_package():
    for name in ("classic", "fast"):
        network = bt.build_network(name)
        network.save(f"{name}.keras")
        np.savez(
            name, states=make_random_states(network), values=network(make_random_states(network))
        )
    check = """
import keras, numpy as np
for name in ("classic", "fast"):
    saved = np.load(f"{name}.npz")
    values = keras.saving.load_model(f"{name}.keras", safe_mode=True)(saved["states"])
    print(np.allclose(values, saved["values"], atol=1e-6))
"""
    assert run_python(check).split() == ["True", "True"]


def test_dueling_identity():
    model = build_model(bt.preset("dueling"))
    parts = [model.get_layer(name).output for name in ("value", "actions")]
    q, value, advantages = map(
        np.array, keras.Model(model.input, [model.outputs[0], *parts])(make_random_states(model))
    )
    np.testing.assert_allclose(q, value + advantages - advantages.mean(1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(q.mean(axis=1), value[:, 0], atol=1e-6)


def test_adam_matches_keras():
    actual, expected = (keras.Variable(np.ones((3, 2), "f")) for _ in range(2))
    optimizer = Optimizer([actual], muon=False)
    reference = keras.optimizers.Adam(0.01, epsilon=1.5e-5)
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(30, 3, 2)).astype("f")):
        reference.learning_rate = 0.01 * min(1, (step + 1) / 20)
        reference.apply([tf.constant(gradient)], [expected])
        optimizer.apply([tf.constant(gradient)], tf.constant(0.01))
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-4)


def test_muon_equalizes_singular_values():
    kernel = np.random.default_rng(0).normal(size=(4, 4, 4, 8)) * np.geomspace(1, 30, 8)
    actual = orthogonalize(tf.constant(kernel, tf.float32)).numpy().reshape(64, 8)
    assert np.linalg.cond(kernel.reshape(64, 8)) > 20 and np.linalg.cond(actual) < 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Elsewhere TensorFlow decides.")
@pytest.mark.parametrize(("requested", "used"), [(None, "True"), ("0", "False")])
def test_onednn_is_on_unless_the_user_turns_it_off(monkeypatch, requested, used):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    if requested:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", requested)
    code = """import breakout_tf.backend
from tensorflow.python.framework.test_util import IsMklEnabled
print(IsMklEnabled())"""
    assert run_python(code) == used


@pytest.mark.parametrize("count", [1, 3])
def test_a_batch_of_one_is_padded_for_the_forward_pass(count):
    model, batch_sizes = build_model(bt.preset("fast")), []
    states = make_random_states(model, count)
    actual = call_padded(lambda x: batch_sizes.append(len(x)) or model(x), states)
    assert batch_sizes == [max(count, 2)] and [len(output) for output in actual] == [count, count]
    np.testing.assert_allclose(actual[0], model(states)[0], atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (16, 40)])
def test_muon_steps_along_the_orthogonalized_nesterov_momentum(shape):
    weight = keras.Variable(np.zeros(shape, "f"))
    optimizer, momentum, expected = Optimizer([weight], muon=True), 0, 0
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(3, *shape)).astype("f")):
        optimizer.apply([tf.constant(gradient)], tf.constant(0.1))
        momentum = 0.9 * momentum + gradient
        direction = orthogonalize(tf.constant(gradient + 0.9 * momentum)).numpy()
        assert direction.std() == pytest.approx(1, abs=0.25)
        expected -= 0.8 * 0.1 * (step + 1) / 20 * direction
    np.testing.assert_allclose(weight.numpy(), expected, atol=1e-6)
