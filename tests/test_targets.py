import numpy as np
import pytest

from breakout_tf import BreakoutError, saliency, targets

REWARDS = np.array([[1.0, 0.0, 2.0]])
DISCOUNTS = np.full((1, 3), 0.5)
NEXT_VALUES = np.array([[4.0, 8.0, 16.0]])


def test_td_targets_against_a_manual_calculation():
    actual = targets.td_targets(np.array([1, 1]), np.array([0.99, 0]), np.array([2, 2]))
    np.testing.assert_allclose(actual, [2.98, 1])


@pytest.mark.parametrize(
    ("trace_decay", "length", "expected"),
    [
        (0.0, 3, 1 + 0.5 * 4),
        (1.0, 3, 1 + 0.25 * 2 + 0.125 * 16),
        (1.0, 2, 1 + 0.25 * 8),
        (0.5, 3, 0.5 * 3 + 0.25 * 3 + 0.25 * 3.5),
    ],
)
def test_lambda_returns_against_a_manual_calculation(trace_decay, length, expected):
    actual = targets.lambda_returns(
        REWARDS, DISCOUNTS, NEXT_VALUES, trace_decay, np.array([length])
    )
    assert actual == pytest.approx([expected])


def test_no_return_crosses_a_lost_life():
    assert targets.lambda_returns(REWARDS, np.array([[0.5, 0, 0.5]]), NEXT_VALUES) == [1]


def test_lambda_return_less_the_value_is_gae():
    rewards, values = np.random.default_rng(0).random((2, 1, 9))
    errors = rewards[0, :-1] + 0.9 * values[0, 1:] - values[0, :-1]
    actual = targets.lambda_returns(rewards[:, :-1], np.full((1, 8), 0.9), values[:, 1:], 0.8)
    assert actual - values[0, 0] == pytest.approx([errors @ 0.72 ** np.arange(8)], rel=1e-5)


def test_double_values_against_a_manual_calculation():
    online, target = np.array([[1, 5, 2], [9, 0, 0]]), np.array([[7, 3, 4], [1, 2, 3]])
    assert targets.double_values(online, target).tolist() == [3, 1]


def test_double_overestimates_less_on_a_noisy_task():
    """Two steps, then a reward of pure noise whatever the action: the true value is 0."""
    rng, runs = np.random.default_rng(0), np.arange(300)
    online, target = np.zeros((2, 300, 4))
    plain, double = np.zeros((2, 300))
    for step in range(400):
        actions = rng.integers(4, size=300)
        online[runs, actions] += 0.2 * (rng.normal(size=300) - online[runs, actions])
        if step % 100 == 0:
            target = online.copy()
        plain += 0.02 * (target.max(axis=1) - plain)
        double += 0.02 * (targets.double_values(online, target) - double)
    assert plain.mean() > 0.25
    assert abs(double.mean()) < plain.mean() / 3


def test_td_targets_combine_a_batchs_columns_with_a_vector_and_never_broadcast():
    rewards, discounts = np.array([[1.0], [0.0]]), np.array([[0.5], [0.0]])
    assert targets.td_targets(rewards, discounts, np.array([4, 8])).tolist() == [3, 0]
    assert targets.td_targets(rewards, 0.5, np.array([4, 8])).tolist() == [3, 4]
    for invalid in [(rewards, discounts, np.ones((2, 2))), (np.ones((2, 2)), 0.5, np.ones(2))]:
        with pytest.raises(BreakoutError, match="one number per transition"):
            targets.td_targets(*invalid)


def test_state_values_are_the_maximum_or_its_soft_form():
    q = np.float32([[5, 5, 5, 5], [9, 1, 1, 1]])
    assert targets.state_values(q).tolist() == [5, 9]
    assert targets.state_values(q, 0.01) == pytest.approx([5 + 0.01 * np.log(4), 9])


def test_episode_returns_are_nan_after_the_last_termination():
    actual = targets.compute_episode_returns(
        np.array([0, 1, 0, 4, 1]), np.array([1, 1, 0, 0, 1]) / 2
    )
    np.testing.assert_array_equal(actual, [0.5, 1, 0, 4, np.nan])


def test_saliency_finds_the_one_pixel_that_a_model_reads():
    saliency_map = saliency(
        lambda states: states[:, 30, 10, 2:] * 1.0, np.full((42, 38, 4), 200, np.uint8)
    )
    assert saliency_map[30, 10] == saliency_map.max() == 200
    saliency_map[24:37, 4:17] = 0
    assert not saliency_map.any()
