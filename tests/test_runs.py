import errno
import json
import os
import random
import shutil
import signal
import subprocess
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import (
    CLI,
    assert_refused,
    assert_same_state,
    copy_state,
    make_cli_options,
    make_pygame_settings,
    make_test_settings,
    replace_text,
)

import breakout_tf as bt
from breakout_tf.cli import main
from breakout_tf.storage import atomic_write
from breakout_tf.storage.migrations import FORMAT

DATA = Path(__file__).parent / "data"


def start_training(steps=10**7, game="pygame"):
    """A training process, once it has written a checkpoint of its own."""
    checkpoint = Path("run/checkpoint.zip")

    def get_write_time():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    before = get_write_time()
    options = ["--run", "run", "--checkpoint-seconds", "0.01", *make_cli_options(steps, game)]
    process = subprocess.Popen([*CLI, "train", *options], stderr=subprocess.PIPE, text=True)
    while get_write_time() == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def test_kills_at_random_moments_lose_no_checkpoint_and_duplicate_no_episode():
    rng, earlier, steps = random.Random(0), [], 0
    for _ in range(3):
        with start_training() as process:
            time.sleep(rng.uniform(0.5, 2))
            process.kill()
        with bt.Trainer(run="run") as trainer:
            assert trainer.steps > steps
            steps, history = trainer.steps, trainer.history
        episodes = history[["step", "score", "length"]].to_numpy().tolist()
        assert episodes[: len(earlier)] == earlier and history["step"].is_monotonic_increasing
        assert history["length"].sum() <= steps
        pd.testing.assert_frame_equal(pd.read_csv("run/history.csv"), history, check_dtype=False)
        earlier = episodes


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send these signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_stop_with_a_checkpoint_and_a_second_process_is_refused(number):
    with start_training() as process:
        try:
            with pytest.raises(bt.BreakoutError, match="Another process"):
                bt.Trainer(run="run")
        finally:
            process.send_signal(number)
        errors = process.communicate()[1]
    assert process.returncode == 130 and "Traceback" not in errors
    assert f"Stopped at step {bt.Trainer(run='run').steps:,} and saved" in errors


def test_a_moved_run_extends(run, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    run.rename(tmp_path / "déjà vu")
    with bt.Trainer("fast", "~/déjà vu", steps=500) as trainer:
        trainer.train(show=False)
    assert bt.Trainer(run="~/déjà vu").settings.steps == trainer.steps == 500
    trainer.policy.export("~/mön agent")
    assert bt.load_policy(tmp_path / "mön agent").settings == trainer.settings


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_and_an_export_of_each_format_open_whole(version):
    shutil.unpack_archive(DATA / f"format-{version}.zip")
    expected = json.loads(Path("expected.json").read_text())
    stored = json.loads(Path("run/settings.json").read_text())
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always", UserWarning)
        bt.Trainer(run="run").close()
        trainer = bt.Trainer(run="run")
    notices = [str(notice.message) for notice in notices if "older release" in str(notice.message)]
    assert len(notices) == stored.get("rotate", False)
    assert all("rotate=True is removed" in notice for notice in notices)
    assert trainer.settings.simulator == stored.get("simulator", False)
    assert trainer.steps == expected["steps"] == len(trainer.agent.memory)
    assert trainer.history["score"].tolist() == expected["scores"]
    sums = {name: array.sum(dtype=float) for name, array in copy_state(trainer).items()}
    for name in ("memory/order", "memory/dealt"):  # The state of the removed setting rotate.
        expected["sums"].pop(name, None)
    assert sums == pytest.approx(expected["sums"])
    state = trainer.agent.memory.states(np.array([100]))[0]
    for policy in (trainer.policy, bt.load_policy("agent")):
        np.testing.assert_allclose(policy.values(state), expected["values"], atol=1e-5)
    trainer.train(40, show=False)
    assert trainer.agent.optimizer.updates > expected["sums"]["optimizer/0"]
    trainer.close()
    assert bt.Trainer(run="run").settings == trainer.settings


def test_deleting_the_directory_restarts_and_a_manual_edit_is_kept(run):
    trainer, path = bt.Trainer(run=run), run / "settings.json"
    path.write_text(path.read_text().replace('"steps": 400', '"steps": 900'))
    trainer.train(4, show=False)
    assert '"steps": 900' in path.read_text()
    trainer.step()
    shutil.rmtree(run)
    assert bt.Trainer(make_pygame_settings("ppo"), run).steps == 0


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"preset": "ppo"}, {"preset": make_pygame_settings(gamma=0.9)}]
)
def test_other_settings_are_refused(run, other):
    assert_refused(
        run, "has other settings: its (seed|preset|gamma) is", lambda: bt.Trainer(run=run, **other)
    )


def test_a_directory_that_holds_something_else_is_refused(run, tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "thesis.txt").write_text("mine")
    policy = bt.load_policy(run)
    assert_refused(
        notes, r"something else \(thesis.txt\)", lambda: bt.Trainer(make_pygame_settings(), notes)
    )
    assert_refused(
        notes, "is a file", lambda: bt.Trainer(make_pygame_settings(), notes / "thesis.txt")
    )
    assert_refused(notes, "something else", lambda: policy.export(notes))
    assert_refused(run, "something else", lambda: policy.export(run))
    assert_refused(notes, "neither a run nor an export", lambda: bt.load_policy(notes))
    for name in ("settings.json", "agent.json"):
        (notes / name).write_text('{"theme": "dark"}')
    assert_refused(notes, "breakout-tf writes", lambda: bt.Trainer(make_pygame_settings(), notes))
    assert_refused(notes, "breakout-tf writes", lambda: policy.export(notes))


def write_newer_format(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("state.json", '{"format": 99}')


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[100_000] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (Path.unlink, "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-500]), "truncated"),
        (flip_bit, "damaged"),
        (write_newer_format, "newer.*Upgrade"),
    ],
)
def test_a_bad_checkpoint_is_refused(run, corrupt, message):
    corrupt(run / "checkpoint.zip")
    assert_refused(run, message, lambda: bt.Trainer(run=run))
    assert_refused(run, message, lambda: bt.load_policy(run))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_edited_in_notepad(run, encoding):
    path = run / "settings.json"
    text = path.read_text().replace('"steps": 400', '"steps" :\t1e3').replace("\n", "\r\n")
    path.write_bytes(text.encode(encoding))
    assert bt.Trainer(run=run).settings == make_pygame_settings(steps=1000)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"format": {FORMAT}', '"format": 99', "newer"),
        (f'"format": {FORMAT}', '"format": 0', "this has 0"),
        ('"mirror": true', '"mirror": 0,98', r"line \d+"),
        ('"seed": 0', '"seed": NaN', "seed must be"),
        ('"gamma"', '"gama"', "Did you mean 'gamma'"),
        ('"mirror": true,', "", "'mirror' is missing"),
        ('"gamma"', '"gamma": 0.5, "gamma"', "both 0.5 and 0.9"),
        ('"memory_size": 256', '"memory_size": 512', "memory_size=256.*Undo the change"),
        ('"parallel_games": 4', '"parallel_games": 8', "parallel_games=4.* has 8"),
        ('"differences": true', '"differences": false', "differences=True"),
        ('"center_paddle": true', '"center_paddle": false', "center_paddle=True"),
        ('"muon": true', '"muon": false', "muon=True"),
    ],
)
def test_errors_in_settings_json(run, old, new, message):
    replace_text(run / "settings.json", old, new)
    assert_refused(run, message, lambda: bt.Trainer(run=run))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_keeps_the_last_checkpoint(run, monkeypatch, code):
    def raise_error(_):
        raise OSError(code, os.strerror(code))

    trainer = bt.Trainer(run=run)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_error)
        assert_refused(run, os.strerror(code), lambda: trainer.train(40, show=False))
    trainer.save()
    assert bt.Trainer(run=run).steps == 440


def test_a_killed_simulated_run_ends_with_the_weights_of_an_uninterrupted_one():
    for _ in range(2):
        with start_training(1_200, "atari") as process:
            process.kill()
    resumed = bt.Trainer(run="run")
    assert 0 < resumed.steps < 1_200
    uninterrupted = bt.Trainer(resumed.settings, "other")
    for trainer in (resumed, uninterrupted):
        trainer.train(show=False)
    assert_same_state(resumed, uninterrupted)
    assert resumed.history["score"].equals(uninterrupted.history["score"])


@pytest.mark.parametrize("name", ["fast", "ppo", "a2c", "prioritized"])
def test_a_simulated_run_resumes_exactly_from_any_step(name):
    settings = make_test_settings(name, simulator=True, coarse=True)
    uninterrupted = bt.Trainer(settings)
    uninterrupted.train(show=False)
    for steps in (140, 260):
        with bt.Trainer(settings, "run") as resumed:
            resumed.train(steps, show=False)
    assert_same_state(resumed, uninterrupted)


def test_an_edit_that_changes_the_network_is_refused_for_evaluation_too(run):
    replace_text(run / "settings.json", '"differences": true', '"differences": false')
    assert_refused(run, "differences=True", lambda: bt.load_policy(run))


def test_stored_settings_without_an_effect_still_open(run):
    replace_text(run / "settings.json", '"entropy_weight": 0.01', '"entropy_weight": 0.5')
    assert bt.Trainer(run=run, entropy_weight=0.5).steps == 400


@pytest.mark.parametrize("method", ["save", "close"])
def test_weights_that_were_set_directly_are_saved(run, method):
    trainer = bt.Trainer(run=run)
    trainer.agent.model.set_weights(
        [weight * 0 + 1 for weight in trainer.agent.model.get_weights()]
    )
    getattr(trainer, method)()
    assert (bt.load_policy(run).model.get_weights()[0] == 1).all()


def test_a_budget_below_the_steps_trained_is_reported_and_not_stored(run, capsys):
    assert main(["train", "--run", str(run), "--steps", "100"]) == 0
    assert "has spent its budget" in capsys.readouterr().out
    with bt.Trainer(run=run, steps=100) as trainer:
        trainer.train()
    assert trainer.steps == 400 and "budget is spent" in capsys.readouterr().out
    assert bt.Trainer(run=run).settings.steps == 400


def test_a_run_without_a_checkpoint_says_so(tmp_path):
    trainer = bt.Trainer(make_pygame_settings(), "run")
    assert_refused(tmp_path, "no checkpoint yet", lambda: bt.evaluate(trainer.run))


def lock_file(monkeypatch, filename, failure_count):
    """As on Windows, where a rename fails while another process has the destination open."""
    replace, failures = Path.replace, iter(range(failure_count))

    def replace_unless_locked(source, destination):
        if destination.name == filename and next(failures, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr(atomic_write, "RENAME_RETRY_SECONDS", (0, 0))


@pytest.mark.parametrize(
    ("filename", "failure_count"), [("history.csv", 10**6), ("checkpoint.zip", 4)]
)
def test_a_locked_file_does_not_stop_a_run(run, monkeypatch, filename, failure_count):
    lock_file(monkeypatch, filename, failure_count)
    with bt.Trainer(run=run, steps=800, checkpoint_seconds=0.01) as trainer:
        trainer.train(show=False)
    monkeypatch.undo()
    assert bt.Trainer(run=run).steps == 800
    assert len(pd.read_csv(run / "history.csv")) == len(trainer.history)


def test_a_checkpoint_that_stays_locked_is_named(run, monkeypatch):
    trainer = bt.Trainer(run=run)
    lock_file(monkeypatch, "checkpoint.zip", 10**6)
    assert_refused(run, "another program has it open", lambda: trainer.train(4, show=False))
