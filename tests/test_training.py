import gc
import itertools
import signal
import weakref

import gymnasium
import numpy as np
import psutil
import pytest
from conftest import assert_same_state, copy_state, make_pygame_settings, make_test_settings

import breakout_tf as bt
from breakout_tf.envs.ale_env import GROUP_SIZE, EmulatorEnv


@pytest.mark.parametrize(
    "settings",
    [
        make_test_settings(),
        make_test_settings(simulator=False),
        make_pygame_settings("prioritized"),
        make_pygame_settings("ppo"),
    ],
)
def test_training_in_parts_equals_training_at_once(settings):
    uninterrupted, parts, other = (bt.Trainer(settings, seed=seed) for seed in (0, 0, 1))
    uninterrupted.train(300, show=False)
    for steps in (101, 1, 198):
        parts.train(steps, show=False)
    assert uninterrupted.steps == parts.steps == 300
    assert_same_state(uninterrupted, parts)
    other.train(300, show=False)
    assert (copy_state(other)["network/0"] != copy_state(uninterrupted)["network/0"]).all()


def test_logged_scores_are_the_emulators():
    """The first episode, replayed in Gymnasium's own environment from the same start."""
    trainer = bt.Trainer(
        make_test_settings(
            simulator=False, sticky=0, parallel_games=1, warmup=256, update_every=10**6, seed=3
        )
    )
    trainer.agent.epsilon = lambda progress: 1.0
    emulators = trainer.start_envs()._groups[0][0]
    sent, frames, send, receive = [], [], emulators.send, emulators.recv
    emulators.send = lambda actions: sent.append(actions[0]) or send(actions)
    emulators.recv = lambda: frames.append(receive()) or frames[-1]
    trainer.train(episodes=4, show=False)

    starts = np.append(0, trainer.history["length"].cumsum())
    assert trainer.history["step"].tolist() == starts[1:].tolist()
    raw = [sum(int(r[1][0]) for r in frames[a:b]) for a, b in itertools.pairwise(starts)]
    assert trainer.history["score"].tolist() == raw and sum(raw) > 0

    env = gymnasium.make("ALE/Breakout-v5", repeat_action_probability=0.0)
    env.reset(seed=0)
    for _ in range(frames[0][4]["episode_frame_number"][0] - 4):
        env.unwrapped.ale.act(0)
    steps = [env.step(action) for action in sent[: starts[1]]]
    assert steps[-1][2] and sum(step[1] for step in steps) == raw[0]


def test_budgets_fit_the_schedules():
    trainer = bt.Trainer(make_pygame_settings("classic"))
    trainer.train(minutes=0.02, show=False)
    assert trainer.seconds >= 1.2 and trainer.progress == 1
    assert trainer.agent.settings.steps is None and trainer.agent.settings.minutes == 0.02
    assert trainer.step().epsilon == pytest.approx(trainer.settings.epsilon_end)
    episode_count = len(trainer.history)
    trainer.train(episodes=5, show=False)
    assert episode_count + 5 <= len(trainer.history) < episode_count + 9
    with pytest.raises(bt.BreakoutError, match="one of steps, minutes and episodes"):
        trainer.train(10, minutes=1)
    for invalid in (-1, 1.5, "10", float("nan")):
        with pytest.raises(bt.BreakoutError, match="steps must be a whole number"):
            trainer.train(invalid)


def test_step_shows_itself():
    trainer = bt.Trainer(make_pygame_settings(update_every=4))
    first = trainer.step()
    assert first.target is first.loss is None and "No update" in repr(first)
    trainer.train(40, show=False)
    step = trainer.step()
    assert f"loss {step.loss:.3g}" in repr(step) and step.q_values.shape == (2,)
    assert first._repr_png_()[:4] == step._repr_png_()[:4] == b"\x89PNG"


def test_an_interrupt_in_mid_step_saves_and_changes_nothing():
    uninterrupted, stopped = (
        bt.Trainer(make_test_settings()),
        bt.Trainer(make_test_settings(), "run"),
    )
    learn = stopped.agent.learn

    def interrupted_learn(progress):
        if stopped.steps == 100:
            signal.raise_signal(signal.SIGINT)  # Between send and receive.
        return learn(progress)

    stopped.agent.learn = interrupted_learn
    with pytest.raises(KeyboardInterrupt, match="Stopped at step 104 and saved"):
        stopped.train(show=False)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert (
        bt.load_policy("run").model.get_weights()[0] == stopped.policy.model.get_weights()[0]
    ).all()
    for trainer in (uninterrupted, stopped):
        trainer.train(show=False)
    assert_same_state(uninterrupted, stopped)


def test_a_background_job_ignores_ctrl_c():
    trainer = bt.Trainer(make_pygame_settings())
    trainer.agent.learn = lambda _: signal.raise_signal(signal.SIGINT) or []
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    trainer.train(40, show=False)
    assert trainer.steps == 40


def test_an_interrupt_while_the_games_load_is_prompt_and_changes_nothing(monkeypatch):
    settings = make_test_settings(
        simulator=False, sticky=0, parallel_games=GROUP_SIZE + 1, memory_size=512
    )
    uninterrupted, stopped = bt.Trainer(settings), bt.Trainer(settings)
    group_sizes = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="at step 0"):
        patch.setattr(
            EmulatorEnv,
            "_make_emulators",
            lambda _, count, sticky: (
                group_sizes.append(count),
                signal.raise_signal(signal.SIGINT),
            ),
        )
        stopped.train(show=False)
    assert group_sizes == [GROUP_SIZE]
    for trainer in (uninterrupted, stopped):
        trainer.train(show=False)
    assert_same_state(uninterrupted, stopped)


def test_no_transition_crosses_a_resume_without_the_simulator():
    with bt.Trainer(make_pygame_settings(), "run") as trainer:
        trainer.train(40, show=False)
    with bt.Trainer(run="run") as trainer:
        trainer.train(40, show=False)
    memory = trainer.agent.memory
    batch = memory.batch(np.flatnonzero(memory.complete), n_step=12)
    assert not set(batch.slots) & {36, 37, 38, 39}
    assert batch.next_slots[batch.slots < 40].max() == 39
    restarted = memory.states(np.arange(40, 44))
    assert (restarted == restarted[..., :1]).all()


def test_a_nan_loss_stops_and_keeps_the_last_checkpoint(run):
    saved = (run / "checkpoint.zip").read_bytes()
    with pytest.raises(bt.BreakoutError, match=r"NaN.*step 400 is kept"), bt.Trainer(run=run) as t:
        t.agent.targets = lambda batch: np.full(len(batch.slots), np.nan)
        t.train(100, show=False)
    assert (run / "checkpoint.zip").read_bytes() == saved


def test_weights_that_turned_nan_are_never_saved(run):
    trainer = bt.Trainer(run=run)
    trainer.step()
    trainer.agent.model.weights[0].assign(trainer.agent.model.weights[0] * np.nan)
    with pytest.raises(bt.BreakoutError, match="weights turned NaN"):
        trainer.save()
    assert bt.Trainer(run=run).steps == 400


def test_making_a_trainer_again_closes_and_frees_the_old_one():
    threads = []
    for _ in range(3):
        trainer = bt.Trainer(make_test_settings(), "run")
        trainer.step()
        threads.append(psutil.Process().num_threads())
    assert trainer.steps == 12 and threads[2] <= threads[0]
    old, memory = trainer, weakref.ref(trainer.agent.memory)
    trainer = bt.Trainer(make_test_settings(), "run")
    with pytest.raises(bt.BreakoutError, match="closed"):
        old.train(4)
    del old
    gc.collect()
    assert memory() is None
