from dataclasses import replace

import numpy as np
import pytest
from conftest import assert_same_state, make_pygame_settings, make_test_settings

import breakout_tf as bt
from breakout_tf.agents import dqn_parts, losses
from breakout_tf.backend import tf
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.envs.pygame_env import PyGameEnv


class CueEnv(PyGameEnv):
    """A block appears on one side. Moving towards it is rewarded one step later."""

    def _reset(self, rng):
        self.rng, self.is_second_step = rng, False
        return self.draw_cues()

    def draw_cues(self):
        self.sides = self.rng.integers(2, size=self.count)
        frames = np.zeros((self.count, 84, 84), np.uint8)
        frames[self.sides == 0, 50:76, 60:] = frames[self.sides == 1, 50:76, :24] = 255
        return self._crop(frames)

    def _receive(self):
        false = np.zeros(self.count, bool)
        self.is_second_step = not self.is_second_step
        if self.is_second_step:
            self.is_correct = self._actions == self.sides
            frames = np.zeros((self.count, 84, 84), np.uint8)
            frames[self.is_correct, :24] = 255
            return self._crop(frames), false * 0, false, false, false
        return self.draw_cues(), self.is_correct * 1, ~false, ~false, false


@pytest.mark.parametrize("name", bt.PRESETS)
def test_every_preset_learns_a_toy_task(name, monkeypatch):
    monkeypatch.setitem(ENV_CLASSES, "pygame", CueEnv)
    changes = {"parallel_games": 16, "batch_size": 32, "steps": 2_400, "play_temperature": 0}
    changes |= {"memory_size": 512} if bt.preset(name).algorithm == "dqn" else {}
    trainer = bt.Trainer(make_pygame_settings(name, **changes))
    trainer.train(show=False)
    assert trainer.history["score"].head(30).mean() < 0.8
    assert bt.evaluate(trainer.policy, 30, epsilon=0).mean == 1


@pytest.mark.parametrize("name", bt.PRESETS)
def test_every_preset_resumes_and_exports_without_retracing(name):
    with bt.Trainer(make_test_settings(name), "run") as trainer:
        trainer.train(160, show=False)
    resumed = bt.Trainer(run="run")
    assert_same_state(trainer, resumed)
    assert resumed.agent.rng.bit_generator.state == trainer.agent.rng.bit_generator.state
    assert resumed.seconds == trainer.seconds and resumed.history.equals(trainer.history)
    resumed.train(show=False)
    assert resumed.steps == 400
    assert resumed.agent.optimizer.updates > trainer.agent.optimizer.updates > 0
    assert resumed.agent._train_step.experimental_get_tracing_count() == 1
    # Double DQN also predicts for a batch of next states, which has another size.
    assert resumed.agent.predict.experimental_get_tracing_count() == 1 + (name == "double")

    state, policy = resumed.step().state, resumed.policy
    resumed.close()
    for loaded in (bt.load_policy("run"), bt.load_policy(policy.export("agent"))):
        np.testing.assert_array_equal(loaded.values(state), policy.values(state))


@pytest.mark.parametrize("name", ["double", "dueling", "prioritized"])
def test_extensions_change_one_thing(name):
    assert bt.preset(name) == bt.preset("classic", preset=name, **{name: True})


def test_targets_of_all_extensions_together_against_a_manual_calculation():
    extensions = {"dueling": True, "prioritized": True, "mirror": True}
    trainer = bt.Trainer(make_pygame_settings("double", n_step=3, learning_rate=0.01, **extensions))
    trainer.train(376, show=False)
    agent, memory = trainer.agent, trainer.agent.memory
    head = agent.target_model.get_layer("actions")  # Make the two networks disagree.
    head.set_weights([-weight for weight in head.get_weights()])
    batch = memory.sample(64, np.random.default_rng(0), 3)
    next_states = memory.states(batch.next_slots)
    online, target = (
        np.array(model(states)[0])
        for model, states in (
            (agent.model, next_states),
            (agent.target_model, next_states),
        )
    )
    assert (online.argmax(axis=1) != target.argmax(axis=1)).any()
    for row, actual in enumerate(agent.targets(batch)):
        expected = target[row, online[row].argmax()]
        for k in reversed(range(batch.lengths[row])):
            expected = min(batch.rewards[row, k], 1) + 0.99 * expected * (
                not batch.terminal[row, k]
            )
        assert actual == pytest.approx(expected, abs=2e-3)


def test_target_network_is_fixed_between_copies():
    trainer, copies = bt.Trainer(make_pygame_settings("classic")), []
    for _ in range(40):
        steps, before = trainer.steps, trainer.agent.target_model.get_weights()[-1]
        online = trainer.agent.model.get_weights()[-1]
        trainer.step()
        if ((after := trainer.agent.target_model.get_weights()[-1]) != before).any():
            assert (after == online).all()
            copies.append(steps)
    assert copies == [48, 96, 144]


def test_without_a_target_network_returns_use_the_values_recorded_while_acting():
    trainer = bt.Trainer(make_pygame_settings(n_step=2, gamma=0.9, trace_decay=0.7, life_penalty=2))
    trainer.train(376, show=False)
    batch = trainer.agent.memory.sample(256, np.random.default_rng(0), 2)
    assert batch.terminal.any()
    batch.terminal[0, 0], batch.rewards[0, 0] = True, 1  # The last brick is no lost life.
    for row, actual in enumerate(trainer.agent.targets(batch)):
        rewards, values = batch.rewards[row].clip(max=1), batch.values[row]
        rewards[batch.terminal[row] & (rewards == 0)] = -2
        discounts = 0.9 * ~batch.terminal[row]
        bootstrap = 0.3 * values[1] + 0.7 * (rewards[1] + discounts[1] * values[2])
        expected = rewards[0] + discounts[0] * (bootstrap if batch.lengths[row] == 2 else values[1])
        assert actual == pytest.approx(expected, abs=1e-5)


def test_the_window_samplers_errors_are_those_of_the_soft_loss():
    trainer = bt.Trainer(make_test_settings())
    trainer.train(show=False)
    agent = trainer.agent
    agent.memory.values[::2] = 6
    batch = agent.memory.sample(64, np.random.default_rng(0), agent.settings.n_step)
    expected = (agent.targets(batch) - batch.action_outputs) / np.where(batch.slots % 2, 1, 3)
    np.testing.assert_allclose(dqn_parts.estimate_td_errors(agent, batch.slots), expected, 1e-5)


def test_the_life_penalty_applies_when_a_variant_shapes_the_reward():
    agent = bt.Trainer(make_pygame_settings(n_step=1, life_penalty=2)).agent
    batch = agent.memory.batch(np.arange(1))
    batch = replace(batch, terminal=~batch.terminal, lengths=np.ones(1, int))
    agent.rewards_and_discounts = lambda batch: (batch.rewards + 0.5, np.zeros((1, 1), "f"))
    assert agent.targets(batch) == [-1.5]


def test_the_learning_rate_is_constant_and_then_decays_to_3_percent():
    agent = bt.Trainer(make_pygame_settings(learning_rate=0.01, decay_fraction=0.4)).agent
    rates = [agent.learning_rate(progress) for progress in (0, 0.6, 0.8, 1)]
    assert rates == pytest.approx([0.01, 0.01, 0.00515, 0.0003])


def test_prioritized_dqn_weights_its_loss_and_stores_its_errors():
    trainer = bt.Trainer(make_pygame_settings("prioritized", batch_size=32))
    trainer.train(200, show=False)
    agent, sampler = trainer.agent, trainer.agent.memory.sampler
    priorities = sampler.priorities[np.arange(256)]
    (update,) = agent.replay(0.5)
    slots, errors = update.batch.slots, np.abs(update.targets - update.predictions)
    weights = (priorities[slots].min() / priorities[slots]) ** 0.7
    huber = np.where(errors < 1, errors**2 / 2, errors - 0.5)
    assert np.ptp(weights) > 0.1 and update.loss == pytest.approx(np.mean(weights * huber), 1e-4)
    np.testing.assert_allclose(sampler.priorities[slots], (errors + 1e-3) ** 0.6, 1e-4)


def test_the_behavior_network_is_one_update_behind():
    trainer = bt.Trainer(make_test_settings(update_every=4))
    trainer.train(40, show=False)
    previous = trainer.agent.model.get_weights()[0]
    assert trainer.step().update
    assert (trainer.agent.behavior_model.get_weights()[0] == previous).all()
    assert (trainer.agent.model.get_weights()[0] != previous).any()


def compute_soft_loss(advantages, values=(0, 0), targets=(1, -1), value_weight=0):
    """Per transition, with the gradient by the advantages. The old advantages are 0 and T is 1."""
    advantages, values = tf.Variable(np.float32(advantages)), np.float32(values)
    with tf.GradientTape() as tape:
        q, targets = values + advantages, np.float32(targets)
        loss = losses.compute_soft_q_loss(q, values, targets, tf.ones(2), 0, 1, value_weight)
    return loss.numpy(), tape.gradient(loss, advantages).numpy()


def test_the_soft_loss_clips_the_probability_ratio():
    assert compute_soft_loss(np.log([1.1, 0.9]))[1] == pytest.approx([-1.1, 0.9], 1e-4)
    assert compute_soft_loss(np.log([1.3, 0.7]))[1].tolist() == [0, 0]
    assert compute_soft_loss(np.log([0.7, 1.3]))[1] == pytest.approx([-0.7, 1.3], 1e-4)


def test_the_soft_loss_scales_errors_by_values_above_2():
    with_value_loss, without = (compute_soft_loss([0, 0], (1, 8), (3, 10), w)[0] for w in (1, 0))
    assert with_value_loss - without == pytest.approx([2**2, (2 / 4) ** 2])


@pytest.mark.parametrize("epochs", [1, 3])
def test_ppo_learns_each_transition_once_per_epoch(epochs):
    trainer = bt.Trainer(make_test_settings("ppo", n_step=4, epochs=epochs, async_updates=False))
    updates = [update for _ in range(9) for update in trainer.run_step([]).updates]
    slots = np.concatenate([update.batch.slots for update in updates])
    assert np.bincount(slots).tolist() == [epochs] * 16


def test_soft_actions_follow_the_boltzmann_distribution():
    agent = bt.Trainer(make_pygame_settings(temperature=0.5)).agent
    q = np.tile(np.float32([2, 2 + 0.5 * np.log(3)]), (20_000, 1))
    agent.predict = lambda _: [tf.constant(q)]
    decision = agent.act(None, 0.0)
    assert decision.actions.mean() == pytest.approx(0.75, abs=0.01)
    assert decision.exploration_rate == pytest.approx(0.25, abs=1e-5)
    assert decision.values == pytest.approx(2 + 0.5 * np.log(4))


def test_soft_q_values_converge_to_their_targets():
    """Two actions in one state, worth 1 and 1.2, are both learned, not merely ranked."""
    agent = bt.Trainer(
        make_pygame_settings(temperature=0.5, async_updates=False, mirror=False)
    ).agent
    states = np.random.default_rng(0).integers(256, size=(1, 42, 42, 4), dtype=np.uint8)
    actions = np.int32([0, 0, 1, 1])
    batch = replace(agent.memory.batch(np.arange(4)), states=states.repeat(4, 0), actions=actions)
    for progress in np.linspace(0.8, 1, 300):
        targets = np.array([0.5, 1.5, 0.7, 1.7])
        decision = agent.act(batch.states, progress)
        advantages = decision.action_values[0, actions] - decision.values
        agent.update(batch, targets, progress, np.ones(4), advantages)
    assert agent.predict(states)[0].numpy()[0] == pytest.approx([1, 1.2], abs=0.05)


def test_ppo_loss_against_a_manual_calculation():
    agent = bt.Trainer(make_pygame_settings("ppo", bfloat16=False, center_paddle=False)).agent
    states, actions = np.zeros((4, 42, 42, 4), np.uint8), np.zeros(4, np.int32)
    ratios, advantages = np.float32([2, 2, 0.5, 0.5]), np.float32([1, -1, 1, -1])
    # A new network gives a black screen uniform probabilities and a value of 0.
    loss, _ = agent.loss(states, actions, np.ones(4, "f"), advantages, np.log(0.5 / ratios))
    clip, settings = agent.settings.clip_range, agent.settings
    surrogate = np.mean([1 + clip, -2, 0.5, -(1 - clip)])
    expected = settings.value_weight - surrogate - settings.entropy_weight * np.log(2)
    assert float(loss) == pytest.approx(expected, abs=1e-5)


def test_mirroring_swaps_left_and_right():
    trainer = bt.Trainer(make_test_settings(batch_size=64, mirror=True, async_updates=False))
    trainer.train(100, show=False)
    batch, memory = trainer.agent.replay(0.0)[0].batch, trainer.agent.memory
    states, actions = memory.states(batch.slots), memory.actions[batch.slots]
    assert (batch.states == np.concatenate([states[:32, :, ::-1], states[32:]])).all()
    assert batch.actions.tolist() == [*np.array([0, 1, 3, 2])[actions[:32]], *actions[32:]]


def test_a_variant_replaces_one_method():
    @bt.variant
    class Ones(bt.DQN):
        def targets(self, batch):
            return np.ones(len(batch.slots))

    trainer = bt.Trainer(make_pygame_settings(variant="Ones", update_every=4))
    trainer.train(40, show=False)
    assert trainer.step().target == 1
    with pytest.raises(bt.BreakoutError, match="must subclass ActorCritic"):
        bt.Trainer("ppo", variant="Ones")
    with pytest.raises(bt.BreakoutError, match="not defined here"):
        bt.Trainer(variant="Twos")


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda loss, q: loss, "must return two tensors"),
        (lambda loss, q: (q, q), r"returned \[\(8,\), \(8,\)\]"),
        (lambda loss, q: (loss, None), "NoneType"),
        (lambda loss, q: (tf.constant(1.0), q), "no gradient"),
    ],
)
def test_a_variants_invalid_loss_is_named(transform, message):
    @bt.variant
    class Invalid(bt.DQN):
        def loss(self, states, actions, targets, *inputs):
            return transform(*super().loss(states, actions, targets, *inputs))

    with pytest.raises(bt.BreakoutError, match=message):
        bt.Trainer(make_test_settings(variant="Invalid")).train(show=False)
