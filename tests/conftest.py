import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings as hypothesis_settings

import breakout_tf as bt
from breakout_tf.storage.checkpoint import name_variables

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
CLI = [sys.executable, "-m", "breakout_tf"]


def make_test_settings(name="fast", **changes):
    """The preset, scaled down so that it starts to learn within a few steps."""
    defaults = {"parallel_games": 4, "batch_size": 8, "steps": 400}
    if bt.preset(name).algorithm == "dqn":
        defaults |= {"memory_size": 256, "warmup": 32, "update_every": 16}
        defaults |= {"target_period": min(48, bt.preset(name).target_period)}
    return bt.preset(name, **defaults | changes)


def make_pygame_settings(name="fast", **changes):
    """The same on the game that starts fastest."""
    return make_test_settings(name, **{"game": "pygame", "coarse": True} | changes)


def make_cli_options(steps, game="pygame"):
    return (
        f"--game {game} --parallel-games 4 --batch-size 8 --memory-size 256 --warmup 32 "
        f"--update-every 16 --steps {steps}"
    ).split()


def make_random_states(model, count=3):
    return np.random.default_rng(0).integers(256, size=(count, *model.input_shape[1:]), dtype="B")


def copy_state(trainer):
    memory = {f"memory/{name}": array for name, array in trainer.agent.memory.get_arrays().items()}
    arrays = name_variables(trainer.agent.variables()) | memory
    return {name: np.array(np.asarray(array)) for name, array in arrays.items()}


def assert_same_state(first, second):
    first, second = copy_state(first), copy_state(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_refused(directory, message, action):
    files = read_files(directory)
    with pytest.raises(bt.BreakoutError, match=message):
        action()
    assert read_files(directory) == files


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def run_python(code, **options):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def default_interrupt_handler():
    """Tests that run as a background job inherit SIG_IGN."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished") / "run"
    with bt.Trainer(make_pygame_settings(), directory) as trainer:
        trainer.train(show=False)
    return directory


@pytest.fixture
def run(finished_run, tmp_path):
    """A finished run of `make_pygame_settings()` that the test may modify."""
    return shutil.copytree(finished_run, tmp_path / "run")
