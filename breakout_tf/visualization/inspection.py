"""A recorded episode: a panel of the agent's inputs and outputs for each step."""

from typing import Any

import cv2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from breakout_tf.agents.targets import clip_rewards, compute_episode_returns
from breakout_tf.errors import translate_interrupt, validate_number
from breakout_tf.inference.evaluation import Move, describe_outcome, make_protocol, play_episodes
from breakout_tf.inference.loading import AgentLike, load_policy
from breakout_tf.inference.policy import Policy
from breakout_tf.inference.saliency import saliency
from breakout_tf.storage.atomic_write import PathLike
from breakout_tf.visualization import figures
from breakout_tf.visualization.video import Video, encode_video


class Inspection:
    """`moves` has each step. `returns` sums clipped rewards, without the life penalty.

    It is NaN for a life that the recording truncates, because those returns are unknown.
    """

    def __init__(self, policy: Policy, moves: list[Move]) -> None:
        self.policy, self.moves, settings = policy, moves, policy.settings
        self.q_values = np.array([move.action_values for move in moves])
        self.predicted = self.q_values.max(axis=1)
        if settings.algorithm == "actor_critic":
            self.predicted = np.array([policy.predict(m.state[None])[1][0, 0] for m in moves])
        self.rewards = np.array([move.outcome.rewards for move in moves])
        self.terminal = np.array([move.outcome.terminal for move in moves])
        self.returns = compute_episode_returns(
            clip_rewards(self.rewards), settings.gamma * ~self.terminal
        )
        self._draw_background()

    def __len__(self) -> int:
        return len(self.moves)

    def __repr__(self) -> str:
        return f"<A recorded game. {describe_outcome(self.moves[-1].outcome)}>"

    def _repr_png_(self) -> bytes:
        return self._render_png(len(self) // 2)

    def render_panel(self, step: int) -> np.ndarray:
        """The image of one step, in RGB."""
        move = self.moves[validate_number("step", step, int, 0, len(self) - 1)]
        saliency_map = saliency(self.policy.values, move.state)
        self._screen.set_data(move.screen)
        self._state.set_data(figures.tile_frames(move.state))
        overlay = np.repeat(move.state[..., -1:] / 400, 3, axis=2)
        overlay += (saliency_map / max(saliency_map.max(), 1e-9))[..., None] * (1, 0.45, 0)
        self._saliency.set_data(overlay.clip(0, 1))
        # Q-values differ little, so the bars show each one's difference from the minimum.
        advantages = move.action_values - move.action_values.min()
        advantages = advantages / max(advantages.max(), self._advantage_scale)
        colors = figures.make_bar_colors(move.action, len(advantages))
        for i, (bar, label) in enumerate(zip(self._bars, self._labels, strict=True)):
            bar.set(height=advantages[i], color=colors[i])
            label.set(text=f"{move.action_values[i]:.4f}", y=bar.get_height())
        self._cursor.set_xdata([step, step])
        action = self.policy.env_class.ACTIONS[move.action]
        observed = "unknown" if np.isnan(self.returns[step]) else f"{self.returns[step]:.2f}"
        self._title.set_text(
            f"Step {step}: {action}, score {move.outcome.scores}, predicted "
            f"{self.predicted[step]:.2f}, observed return {observed}"
        )
        # Only what changes is redrawn, which keeps the slider responsive.
        self._canvas.restore_region(self._background)
        for artist in self._animated_artists:
            self._canvas.figure.draw_artist(artist)
        return np.array(self._canvas.buffer_rgba())[..., :3]

    def picture(self, step: int) -> Any:
        """One step's panel, for a notebook cell."""
        from IPython.display import Image

        return Image(self._render_png(step))

    def slider(self, step: int = 0) -> Any:
        import ipywidgets

        layout = {"width": "880px"}
        slider = ipywidgets.IntSlider(step, 0, len(self) - 1, description="step", layout=layout)
        image = ipywidgets.Image(value=self._render_png(step), layout=layout)
        slider.observe(
            lambda change: setattr(image, "value", self._render_png(change["new"])), "value"
        )
        return ipywidgets.VBox([slider, image])

    def video(
        self,
        file: PathLike | None = None,
        start: int = 0,
        stop: int | None = None,
        *,
        overwrite: bool = False,
    ) -> Video:
        """The panels from `start` to `stop`. With `file`, also saved as an MP4 or a GIF."""
        start = validate_number("start", start, int, 0, len(self) - 1)
        stop = (
            len(self)
            if stop is None
            else min(len(self), validate_number("stop", stop, int, start + 1))
        )
        caption = f"Steps {start} to {stop - 1}. {describe_outcome(self.moves[-1].outcome)}"
        return Video(
            caption, *encode_video(map(self.render_panel, range(start, stop)), file, overwrite)
        )

    def _render_png(self, step: int) -> bytes:
        return cv2.imencode(".png", self.render_panel(step)[..., ::-1])[1].tobytes()

    def _draw_background(self) -> None:
        figure = Figure(figsize=(11, 6), dpi=80, layout="constrained")
        layout: list = [["screen", "state", "state"], ["screen", "saliency", "q"], ["value"] * 3]
        axes = figure.subplot_mosaic(layout, width_ratios=(1.2, 1, 1.3))
        first = self.moves[0]
        self._title = figure.suptitle("Step", fontsize=12)
        self._state = figures.show_state(axes["state"], first.state)
        self._screen = axes["screen"].imshow(first.screen, interpolation="nearest")
        self._saliency = axes["saliency"].imshow(first.state[..., :3], interpolation="nearest")
        for name, title in {"screen": "Screen", "saliency": "Saliency"}.items():
            figures.style_axes(axes[name], title)
            axes[name].set_axis_off()

        names = self.policy.env_class.ACTIONS
        self._advantage_scale = max(np.quantile(np.ptp(self.q_values, axis=1), 0.9), 1e-6)
        self._bars = axes["q"].bar(names, 0)
        self._labels = [
            axes["q"].text(i, 0, "", ha="center", va="bottom") for i in range(len(names))
        ]
        axes["q"].set(ylim=(0, 1.2), yticks=[])
        figures.style_axes(axes["q"], "Action values, above the lowest (orange: chosen)")

        axes["value"].plot(self.returns, color=figures.GRAY, label="observed return")
        axes["value"].plot(self.predicted, color=figures.BLUE, label="predicted")
        axes["value"].legend(fontsize=8, frameon=False, loc="upper left")
        figures.style_axes(axes["value"], "Value at each step")
        self._cursor = axes["value"].axvline(0, color=figures.ORANGE)

        images = (self._screen, self._state, self._saliency)
        self._animated_artists = [*images, *self._bars, *self._labels, self._cursor, self._title]
        self._canvas = FigureCanvasAgg(figure)
        self._canvas.draw()
        figure.set_layout_engine("none")
        for artist in self._animated_artists:
            artist.set_visible(False)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)
        for artist in self._animated_artists:
            artist.set_visible(True)


@translate_interrupt("Stopped before the recording was complete.")
def look_inside(
    agent: AgentLike = "fast", *, seed: int = 0, sticky: float = 0.0, max_steps: int = 3_000
) -> Inspection:
    """Record one episode, to step through with `.slider()`, `.picture(step)` or `.video()`."""
    policy = load_policy(agent)
    protocol = make_protocol(policy, seed, sticky, max_steps=max_steps)
    return Inspection(policy, list(play_episodes(policy, protocol, color=True)))
