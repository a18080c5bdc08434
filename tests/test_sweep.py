import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import distributed
import joblib
import pandas as pd
import psutil
import pytest
from conftest import make_cli_options, make_pygame_settings, read_files

import breakout_tf as bt
from breakout_tf.cli import main
from breakout_tf.storage.settings_file import write_settings


def test_a_crash_ends_no_other_run_and_the_same_sweep_finishes_the_rest(tmp_path):
    is_fixed = tmp_path / "is_fixed"

    @bt.variant
    class Fragile(bt.DQN):
        def learn(self, progress):
            if not is_fixed.exists():
                os._exit(3)
            return super().learn(progress)

    choices = {"fragile": make_pygame_settings(variant="Fragile"), "plain": make_pygame_settings()}
    with pytest.raises(bt.BreakoutError, match=r"(?s)1 of 2 runs failed.*fragile.seed0.*code 3"):
        bt.sweep(choices, 1, "out")
    plain = Path("out/plain/seed0/checkpoint.zip")
    write_time = plain.stat().st_mtime_ns
    is_fixed.touch()
    table = bt.compare(bt.sweep(choices, 1, "out")).table
    assert plain.stat().st_mtime_ns == write_time
    assert table.loc["fragile", "score"] == table.loc["plain", "score"]


def test_a_cluster_survives_a_killed_worker(tmp_path):
    started = tmp_path / "started"

    @bt.variant
    class Victim(bt.DQN):
        def learn(self, progress):
            if self.settings.seed == 0 and self.memory.added == 100 and not started.exists():
                worker_pid = os.getppid()
                started.with_suffix(".new").write_text(
                    f"{os.getppid()} {os.environ['LOKY_MAX_CPU_COUNT']}"
                )
                started.with_suffix(".new").rename(started)
                while psutil.pid_exists(worker_pid):
                    time.sleep(0.1)
            return super().learn(progress)

    with ExitStack() as stack:

        def start_dask(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        def wait_for_text(path):
            deadline = time.monotonic() + 120
            while not (path.exists() and path.read_text().endswith(tuple("}0123456789"))):
                assert time.monotonic() < deadline
                time.sleep(0.1)
            return path.read_text()

        pool = stack.enter_context(ThreadPoolExecutor(1))
        start_dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        address = json.loads(wait_for_text(Path("scheduler.json")))["address"]
        start_dask(
            "worker", address, "--nthreads", "1", "--nworkers", "2", "--memory-limit", "500MB"
        )
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        done = pool.submit(
            bt.sweep,
            {"victim": make_pygame_settings(variant="Victim")},
            2,
            "out",
            scheduler=address,
        )
        worker_pid, core_count = map(int, wait_for_text(started).split())
        assert core_count == max(1, joblib.cpu_count() // 2)
        psutil.Process(worker_pid).kill()
        out = done.result(timeout=180)
    assert [bt.Trainer(run=run).steps for run in sorted(out.glob("victim/*"))] == [400, 400]


def test_a_sweep_checks_everything_before_it_starts(run):
    before = read_files(Path())
    with pytest.raises(bt.BreakoutError, match="cannot name a directory"):
        bt.sweep({"fine": "fast", "../escape": "fast"}, 1, "out")
    with pytest.raises(bt.BreakoutError, match="Did you mean 'ppo'"):
        bt.sweep(["fast", "pppo"], 1, "out")
    with pytest.raises(bt.BreakoutError, match=r"0\.9 cannot name a directory"):
        bt.sweep({0.9: "fast"}, 1, "out")
    with pytest.raises(bt.BreakoutError, match=r"gamma is 0\.9 in .* and 0\.5 for the whole"):
        bt.sweep([bt.preset("fast", gamma=0.9)], 1, "out", gamma=0.5)
    with pytest.raises(bt.BreakoutError, match="twice"):
        bt.sweep(["fast", "fast"], 1, "out")
    with pytest.raises(bt.BreakoutError, match="the same settings"):
        bt.sweep([bt.preset(steps=1), bt.preset(steps=2)], 1, "out", steps=3)
    assert read_files(Path()) == before


def write_runs(name, scores, **changes):
    for seed, score in enumerate(scores):
        directory = Path("out", name, f"seed{seed}")
        directory.mkdir(parents=True)
        write_settings(
            directory / "settings.json", bt.preset("fast", steps=60).replace(seed=seed, **changes)
        )
        history = pd.DataFrame({"step": range(60), "seconds": range(60), "score": score})
        history.loc[:9, "score"] = 0  # Before the last 50 episodes.
        history.to_csv(directory / "history.csv", index=False)


def test_compare_tells_groups_with_one_name_apart_by_their_settings():
    write_runs("short/fast", [1], minutes=1, gamma=0.9)
    write_runs("long/fast", [3], steps=50, gamma=0.9)
    write_runs("long/other", [2], steps=50)
    names = ["fast --steps 50", "other", "fast --minutes 1.0"]
    assert bt.compare("out").table.index.tolist() == names


def test_compare_gives_verdicts_only_with_enough_seeds():
    write_runs("best", [20, 22, 24, 26, 28])
    write_runs("close", [18, 21, 23, 25, 28], gamma=0.9)
    write_runs("worse", [1, 2, 3, 4, 5], gamma=0.8)
    write_runs("<b>$few^$", [1, 2], gamma=0.7)
    comparison = bt.compare("out")
    table = comparison.table
    assert table["score"].tolist() == [24, 23, 3, 1.5]
    verdicts = ["highest mean", "no clear difference", "lower", "too few seeds to tell"]
    assert table["verdict"].tolist() == verdicts
    assert table.loc["best", ["low", "high"]].tolist() == pytest.approx([21.6, 26.4], abs=0.4)
    assert [len(axes.lines) for axes in comparison.figure().axes] == [17 + 4 + 1] * 2
    assert "<b>" not in comparison._repr_html_()
    with pytest.raises(bt.BreakoutError, match="no run in"):
        bt.compare("elsewhere")


def test_settings_that_differ_only_in_their_budget_are_all_trained():
    out = bt.sweep([make_pygame_settings(steps=steps) for steps in (100, 200)], 1, "out")
    assert [bt.Trainer(run=run).steps for run in sorted(out.glob("*/seed0"))] == [100, 200]


def test_a_sweep_refuses_the_runs_of_a_variant_that_was_edited():
    def define_variant(factor):
        @bt.variant
        class Scaled(bt.DQN):
            def learning_rate(self, progress):
                return factor * super().learning_rate(progress)

    choices = {"scaled": make_pygame_settings(variant="Scaled", steps=40)}
    for _ in range(2):
        define_variant(0.5)
        bt.sweep(choices, 1, "out")
    define_variant(0.1)
    with pytest.raises(bt.BreakoutError, match="Scaled has changed"):
        bt.sweep(choices, 1, "out")


def test_the_sweep_command_reports_an_error_of_its_comparison(capsys):
    assert main(["sweep", "fast", "--seeds", "1", *make_cli_options(4)]) == 2
    assert "no finished episode" in capsys.readouterr().err


def test_compare_gives_no_verdict_on_unfinished_runs(run):
    write_runs("_base", [20, 22, 24, 26, 28])
    write_runs("partial", [30, 31, 32, 33, 34], steps=180)
    comparison = bt.compare("out")
    assert comparison.table["verdict"].to_dict() == {
        "_base": "highest mean",
        "partial": "unfinished",
    }
    assert comparison.figure().axes[0].get_legend().get_texts()[0].get_text() == "_base"
    assert bt.compare(run).groups[0].is_finished
    bt.Trainer(run=run, steps=404).close()
    assert not bt.compare(run).groups[0].is_finished


SPREADSHEET_EDITS = {
    "sorted": lambda table: table.sort_values("score", ascending=False).to_csv(index=False),
    "semicolons": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "tabs and a BOM": lambda table: "\ufeff" + table.to_csv(index=False, sep="\t"),
    "a labelled average": lambda table: table.to_csv(index=False) + "\nAverage,29.5,25.4\n,,\n",
    "an unlabelled average": lambda table: table.to_csv(index=False) + ",,25.4\n",
    "an average of each column": lambda table: table.to_csv(index=False) + "29.5,30.0,25.4\n",
}


@pytest.mark.parametrize("edit", SPREADSHEET_EDITS)
def test_a_history_saved_by_a_spreadsheet_compares_the_same(edit):
    write_runs("fast", [30])
    path = Path("out/fast/seed0/history.csv")
    table = pd.read_csv(path).assign(seconds=lambda table: table["seconds"] + 0.5)
    path.write_text(SPREADSHEET_EDITS[edit](table), encoding="utf-8")
    comparison = bt.compare("out")
    assert comparison.table["score"].tolist() == [30]
    assert comparison.groups[0].histories[0]["seconds"].iloc[-1] == 59.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,seconds\n1,2\n", "column 'score'"),
        ("step,seconds,score\n1,2,3\n4,5,x\n6,7,8\n", "line 3"),
    ],
)
def test_an_invalid_history_is_named(text, message):
    write_runs("fast", [30])
    Path("out/fast/seed0/history.csv").write_text(text)
    with pytest.raises(bt.BreakoutError, match=message):
        bt.compare("out")
