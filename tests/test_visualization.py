import re
import sys
from pathlib import Path
from types import SimpleNamespace

import imageio_ffmpeg
import numpy as np
import pytest

import breakout_tf as bt
from breakout_tf.cli import main
from breakout_tf.envs.window import Window, pygame
from breakout_tf.inference.evaluation import make_protocol, play_episodes
from breakout_tf.storage.history import HISTORY_DTYPE
from breakout_tf.visualization import playing
from breakout_tf.visualization.curves import TrainingFigure
from breakout_tf.visualization.progress import ProgressDisplay


def test_watch_embeds_h264_and_says_when_it_was_truncated():
    video = bt.watch("fast", "new directory/game.mp4", max_steps=40)
    assert "data:video/mp4;base64," in video._repr_html_() and "cut short" in video.caption
    details, *frames = imageio_ffmpeg.read_frames("new directory/game.mp4")
    assert details["codec"].startswith("h264") and details["size"] == (320, 420)
    assert 30 <= len(frames) <= 40 and frames[0] != frames[-1]


def test_the_live_plot_has_scores_their_mean_and_a_reference():
    figure = TrainingFigure(bt.preset("fast"))
    rows = [(step, 1.0, score, 9, False, 1.0, 0.1, 0.2) for step, score in ((9e4, 2), (1e5, 4))]
    assert (
        figure.render(np.array(rows, HISTORY_DTYPE), [{"step": 5, "mean": 7}], 100_000, "")[:4]
        == b"\x89PNG"
    )
    assert figure.evaluations.get_xydata().tolist() == [[5, 7]]
    assert sorted(figure.episodes.get_ydata()) == [2, 4]
    assert sorted(figure.lines["score"].get_ydata()) == [2, 3]
    assert figure.references and len(figure.references[0][-1].get_xdata()) > 10


@pytest.mark.parametrize("agent", ["fast", bt.preset("a2c", game="pygame")])
def test_inside_follows_its_slider(agent):
    inside = bt.look_inside(agent if agent == "fast" else bt.Policy(agent), max_steps=60)
    slider, image = inside.slider().children
    first = bytes(image.value)
    slider.value = 10
    assert first != bytes(image.value) == inside.picture(10).data
    assert inside.predicted.shape == inside.returns.shape == (len(inside),)
    inside.video("inside.mp4", stop=4)
    assert imageio_ffmpeg.count_frames_and_secs("inside.mp4")[0] == 4


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_play_without_a_display_points_to_video(monkeypatch, capsys):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    assert main(["play"]) == 2
    assert "--video" in capsys.readouterr().err


@pytest.mark.parametrize("agent", ["fast", "pygame"])
def test_a_person_steers_and_sees_both_scores(agent, monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(playing, "RESULT_SECONDS", 0)
    screens, show = [], Window.show

    def press_left(window, screen, caption):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_LEFT))
        screens.append(screen)
        return show(window, screen, caption)

    monkeypatch.setattr(Window, "show", press_left)
    assert main(["play", agent, "--human", "--max-steps", "15"]) == 0
    assert re.fullmatch(r"You: \d+\. The agent: \d+\.\n", capsys.readouterr().out)
    policy = bt.load_policy(agent)
    assert (
        screens[0] == next(play_episodes(policy, make_protocol(policy), color=True)).screen
    ).all()
    row = 190 if agent == "fast" else 157
    first, last = (np.flatnonzero(s[row, :, 0] == 200).mean() for s in (screens[0], screens[-1]))
    assert last < first - 10


def test_returns_of_a_truncated_life_are_unknown():
    policy = bt.Policy(bt.preset("fast"))
    full, truncated = (bt.look_inside(policy, max_steps=steps) for steps in (3_000, 70))
    known_count = np.flatnonzero(truncated.terminal)[-1] + 1
    assert np.isfinite(full.returns).all() and known_count < len(truncated)
    np.testing.assert_array_equal(truncated.returns[:known_count], full.returns[:known_count])
    assert np.isnan(truncated.returns[known_count:]).all()
    truncated.picture(len(truncated) - 1)
    assert truncated._title.get_text().endswith("return unknown")


@pytest.mark.parametrize("function", [bt.look_inside, bt.watch, bt.evaluate])
def test_a_step_limit_beyond_the_games_is_refused(function):
    with pytest.raises(bt.BreakoutError, match=r"max_steps must be .* to 16,384"):
        function("classic", max_steps=1e8)


def test_a_video_overwrites_a_file_only_on_request(capsys):
    Path("game.mp4").write_text("mine")
    command = ["play", "pygame", "--video", "game.mp4", "--max-steps", "5"]
    assert main(command) == 2 and "already exists" in capsys.readouterr().err
    assert Path("game.mp4").read_text() == "mine"
    assert main([*command, "--overwrite"]) == 0 and b"ftyp" in Path("game.mp4").read_bytes()


@pytest.mark.parametrize("function", [bt.look_inside, bt.watch, bt.evaluate])
def test_an_interrupt_shows_one_line_in_a_notebook(function):
    policy = bt.load_policy("pygame")
    values, calls = policy.values, iter(range(3))

    def interrupt_later(states):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return values(states)

    policy.values = interrupt_later
    with pytest.raises(KeyboardInterrupt) as interrupt:
        function(policy)
    (line,) = interrupt.value._render_traceback_()
    assert line.startswith("Stopped before")


def test_the_eta_uses_the_rate_of_learning_and_not_that_of_the_warmup():
    display = ProgressDisplay(None)
    trainer = display.trainer = SimpleNamespace(settings=bt.preset("classic"), progress=0.1)
    for trainer.steps in range(0, 100_001, 1_000):
        learning_steps = max(trainer.steps - 50_000, 0)
        logs = {"seconds": trainer.steps / 2_000 + learning_steps / 400}
        display._record_sample(trainer.steps, logs | {"loss": 1 if learning_steps else np.nan})
        assert learning_steps or display.estimate_remaining_seconds() is None
    assert display.estimate_remaining_seconds() == pytest.approx(900_000 * (1 / 2_000 + 1 / 400))
