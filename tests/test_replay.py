import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import breakout_tf as bt
from breakout_tf import resources
from breakout_tf.replay.samplers import MIN_ERROR, PrioritizedSampler, UniformSampler, WindowSampler
from breakout_tf.replay.sum_tree import SumTree


def fill_memory(memory, steps, rng):
    """Add random steps to the memory, and to plain lists that store whole states."""
    naive = [[] for _ in range(memory.num_envs)]
    first = np.ones(memory.num_envs, bool)
    for _ in range(steps):
        frames = rng.integers(256, size=(memory.num_envs, 2, 3), dtype=np.uint8)
        actions, rewards, values = rng.integers(4, size=(3, memory.num_envs))
        # A lost life, the end of the game, a time limit, or nothing.
        event = rng.choice(4, memory.num_envs, p=[0.1, 0.1, 0.1, 0.7])
        memory.add(frames, actions, rewards, event < 2, first, values)
        for game, log in enumerate(naive):
            stack = [frames[game]] * 4 if first[game] else [*log[-1]["stack"][1:], frames[game]]
            log.append(
                {
                    "stack": stack,
                    "action": actions[game],
                    "reward": rewards[game],
                    "value": values[game],
                    "terminal": event[game] < 2,
                    "truncated": event[game] == 2,
                }
            )
        first = (event == 1) | (event == 2)
    return naive


def compute_naive_return(log, start, n_step):
    total = 0.0
    for k in range(n_step + 1):
        step = log[start + k]
        if k == n_step or step["truncated"] or start + k == len(log) - 1:
            return total + 0.5**k * step["value"], step
        total += 0.5**k * step["reward"]
        if step["terminal"]:
            return total, None


SAMPLERS = {
    "uniform": UniformSampler,
    "prioritized": lambda: PrioritizedSampler(0.6, 0.4),
    "window": lambda: WindowSampler(100, 0.8, 0.6, np.ones_like),
}


@pytest.mark.parametrize("kind", SAMPLERS)
@given(
    games=st.integers(1, 3),
    length=st.integers(8, 14),
    steps=st.integers(6, 50),
    n_step=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_matches_a_naive_memory(kind, games, length, steps, n_step, seed):
    rng = np.random.default_rng(seed)
    memory = bt.ReplayMemory(length * games, (2, 3), games, SAMPLERS[kind]())
    naive = fill_memory(memory, steps, rng)
    oldest = steps - length + 3 if steps > length else 0
    usable = {
        time % length * games + game: (naive[game], time)
        for game in range(games)
        for time in range(oldest, steps - 1)
        if not naive[game][time]["truncated"]
    }
    assert len(memory) == min(steps, length) * games
    batch = memory.sample(1000, rng, n_step)
    assert set(batch.slots) <= set(usable)
    assert kind == "window" or set(batch.slots) == set(usable)  # It skips the newest n_step steps.
    returns = bt.targets.lambda_returns(
        batch.rewards, 0.5 * ~batch.terminal, batch.values[:, 1:], 1.0, batch.lengths
    )
    for row in range(40):
        log, time = usable[batch.slots[row]]
        assert (batch.states[row] == np.stack(log[time]["stack"], axis=-1)).all()
        assert batch.actions[row] == log[time]["action"]
        expected, last = compute_naive_return(log, time, n_step)
        assert returns[row] == pytest.approx(expected)
        assert last is None or (batch.next_states[row] == np.stack(last["stack"], axis=-1)).all()


def test_a_window_samples_whole_returns_systematically_by_their_errors():
    errors = np.array([0.0, 1, -2, 5])
    sampler = WindowSampler(4, 0.8, 0.6, lambda slots: errors[slots - 13])
    memory = bt.ReplayMemory(30, (1, 1), sampler=sampler)
    for _ in range(20):
        memory.add(np.zeros((1, 1, 1), np.uint8), 0, 0, False, False)
    batch = memory.sample(1_000, np.random.default_rng(0), n_step=3)
    priorities = (np.abs(errors) + 0.05 * 2) ** 0.8
    expected_counts = 1_000 * priorities / priorities.sum()
    assert np.abs(np.bincount(batch.slots - 13) - expected_counts).max() <= 1
    assert (batch.lengths == 3).all()
    np.testing.assert_allclose(
        batch.weights, (priorities[0] / priorities[batch.slots - 13]) ** 0.6, 1e-5
    )


@pytest.mark.parametrize(
    ("filename", "key"), [("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")]
)
def test_a_containers_memory_limit_is_respected(filename, key, tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP_DIRECTORY", tmp_path)
    (tmp_path / "memory").mkdir()
    (tmp_path / filename).write_text("500000000\n")
    (tmp_path / filename).with_name("memory.stat").write_text(f"{key} 200000000\nfile 7\n")
    with pytest.raises(bt.BreakoutError, match=r"needs 0\.6 GB.* 0\.3 GB free"):
        bt.ReplayMemory()
    (tmp_path / filename).write_text("max\n")
    assert resources.get_available_memory() > 3e8


def test_classic_memory_is_under_700_mb():
    assert sum(array.nbytes for array in bt.ReplayMemory().get_arrays().values()) < 0.7e9


def test_errors_are_named():
    with pytest.raises(bt.BreakoutError, match=r"needs 59,2\d\d\.\d GB.* GB free"):
        bt.ReplayMemory(10**10)
    memory = bt.ReplayMemory(10, (2, 3))
    with pytest.raises(bt.BreakoutError, match="no complete transition"):
        memory.sample(1, np.random.default_rng(0))
    with pytest.raises(bt.BreakoutError, match="uint8"):
        memory.add(np.zeros((1, 2, 3)), 0, 0, False, True)


@pytest.mark.parametrize("size", [1, 32, 33, 1500])
def test_sum_tree_samples_in_proportion(size):
    rng = np.random.default_rng(0)
    weights = rng.random(size) * (np.arange(size) % 3 != 1)
    tree = SumTree(size)
    tree[np.arange(size)] = rng.random(size)
    tree[np.arange(size)] = weights
    expected = 100_000 * weights / weights.sum()
    counts = np.bincount(tree.sample(100_000, rng), minlength=size)
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + (weights > 0)).all()


def test_priorities_follow_their_definition():
    rng = np.random.default_rng(0)
    memory = bt.ReplayMemory(100, (2, 3), sampler=PrioritizedSampler(0.6, 0.7))

    def add_step():
        memory.add(np.zeros((1, 2, 3), np.uint8), 0, 0, False, False)

    for _ in range(6):
        add_step()
    errors = np.array([0.0, -0.5, 1.0, 4.0, 2.0])
    memory.sampler.on_update(np.arange(5), errors)
    add_step()
    priorities = (np.abs([*errors, 4.0]) + MIN_ERROR) ** 0.6  # The newest has the maximum.
    probs = priorities / priorities.sum()
    batch = memory.sample(50_000, rng)
    np.testing.assert_allclose(np.bincount(batch.slots) / 50_000, probs, atol=0.007)
    weights = (6 * probs[batch.slots]) ** -0.7
    np.testing.assert_allclose(batch.weights, weights / weights.max(), 1e-6)
