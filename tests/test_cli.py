import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import CLI, ROOT, make_cli_options, run_python

import breakout_tf as bt
from breakout_tf import cli
from breakout_tf.cli import main
from breakout_tf.config.presets import format_command


def test_import_and_help_import_no_slow_library():
    code = """
import sys, breakout_tf.cli
breakout_tf.cli.make_parser().format_help()
print({"tensorflow", "pandas", "matplotlib", "scipy", "cv2"} & set(sys.modules))
"""
    assert run_python(code) == "set()"


def test_training_prints_progress_and_no_log_noise():
    options = ["--parallel-games", "2", "--steps", "600", "--warmup", "100"]
    result = subprocess.run([*CLI, "train", *options], capture_output=True, text=True)
    assert result.returncode == 0 and "runs/fast-seed0" in result.stdout
    lines = [line for line in result.stderr.splitlines() if line]
    assert all("%|" in line for line in lines)
    assert all(word in lines[-1] for word in ("600 steps", "score", "steps/s", "ETA"))


def test_train_resume_export_evaluate_play(capsys):
    for steps, message in (
        (100, "Starting"),
        (100, "spent its budget"),
        (200, "Resuming at step 100: fast,game=pygame"),
    ):
        assert main(["train", "--run", "my run", *make_cli_options(steps)]) == 0
        assert message in capsys.readouterr().out
    assert main(["export", "my run", "agent"]) == 0
    assert main(["play", "agent", "--video", "game.gif"]) == 0
    assert Path("game.gif").read_bytes().startswith(b"GIF89a")
    capsys.readouterr()
    assert main(["evaluate", "agent", "--games", "3", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["games"] == 3 and result["mean"] == pytest.approx(sum(result["scores"]) / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train clasic", "Did you mean 'classic'"),
        ("train --lerning-rate 0.1", "Did you mean '--learning-rate'"),
        ("train --game pong", "Unknown game 'pong'"),
        ("train --gamma 1.5", "gamma must be a number from 0 to 1"),
        ("train --gamma nan", "not nan"),
        ("train --steps inf", "not inf"),
        ("train --steps 1.5", "whole number"),
        ("train --steps 100,000", "not a number like"),
        ("train --steps 10 --minutes 1", "exactly one budget"),
        ("train --double maybe", "neither true nor false"),
        ("train classic --warmup 200000", "larger than memory_size"),
        ("train classic --memory-size 1e10", "GB free"),
        ("train classic --trace-decay 0.5", "trace_decay=1 or target_period=0"),
        ("train --double", "needs a target network"),
        ("train double --dueling --temperature 0.1", "soft Q-learning takes none"),
        ("train classic --temperature 0.1", "needs dueling"),
        ("train ppo --prioritized", "a DQN preset"),
        ("train --clip-range 0.2", "needs an actor-critic preset"),
        ("train ppo --life-penalty 1", "life_penalty=1.0 would have no effect"),
        ("train classic --entropy-weight 0.1", "entropy_weight=0.1 would have no effect"),
        ("train classic --priority-alpha 0.1", "needs DQN with prioritized"),
        ("train classic --value-weight 3", "needs a temperature"),
        ("train pygame --simulator", "needs game='atari'"),
        ("train --run ~no-such-user/run", "Invalid path"),
        ("train --evaluate-every 0", "period_steps must be"),
        ("evaluate --epsilon 2", "epsilon must be"),
        ("evaluate nowhere", "does not exist"),
        ("evaluate --games 0", "games must be"),
        ("evaluate pygame --game atari", "cannot play 'atari'"),
        ("play --video game.avi", ".mp4 or .gif"),
        ("sweep fast --seeds 0", "seeds must be"),
        ("trian", "invalid choice"),
    ],
)
def test_errors_get_one_line_and_leave_nothing(arguments, message, capsys):
    assert main(arguments.split()) == 2
    errors = capsys.readouterr().err
    assert message in errors and errors.count("\n") == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gama": 0.9}, "Did you mean 'gamma'"),
        ({"steps": "100"}, "whole number"),
        ({"seed": True}, "whole number"),
        ({"mirror": "no"}, "true or false"),
        ({"gamma": None}, "must be a number"),
    ],
)
def test_errors_in_python(changes, message):
    with pytest.raises(bt.BreakoutError, match=message):
        bt.preset("fast", **changes)


def test_the_command_for_settings():
    settings = bt.preset("classic", minutes=2, double=True, n_step=3)
    assert (
        format_command(settings)
        == "breakout-tf train classic --minutes 2.0 --n-step 3 --double true"
    )

    assert format_command(settings.replace(variant="Mine")) == (
        "bt.Trainer('classic', minutes=2.0, variant='Mine', n_step=3, double=True).train()"
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"simulator": False}, {"game": "pygame"}, {"simulator": False, "parallel_games": 128}],
)
@pytest.mark.parametrize("name", ["fast", "ppo"])
def test_a_printed_command_gives_the_same_settings(name, changes):
    settings = bt.preset(name, **changes)
    args = cli.make_parser().parse_args(format_command(settings).split()[1:])
    assert bt.preset(args.preset, **cli._get_setting_changes(args)) == settings


def test_the_wheel_works_outside_the_checkout_and_without_a_writable_cache(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "runs", "tests", "*.egg-info")
    source, target = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "site"
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-compile", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "-t", target, source], check=True
    )
    # Root ignores permissions, so a file takes the place of every cache directory.
    for package in target.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    code = """
import breakout_tf as bt
assert bt.make_games(simulator=True).step([0]).lengths == [1]
assert bt.evaluate("fast", 1, max_steps=200).mean > 0 and bt.compare(bt.recorded("reference"))
print(bt.__file__, bt.recorded("reference"), sep="\\n")
"""
    environment = os.environ | {"PYTHONPATH": str(target), "XDG_CACHE_HOME": os.devnull}
    paths = run_python(code, env=environment).splitlines()
    assert [Path(path).is_relative_to(target) for path in paths] == [True, True]
    metadata = next(target.glob("*.dist-info/METADATA")).read_text()
    assert all("extra" in line for line in metadata.splitlines() if "Dist: jupyter" in line)
