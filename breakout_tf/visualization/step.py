"""One step of training, as text and as a figure."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakout_tf.agents.base import Update
from breakout_tf.envs import VectorEnv
from breakout_tf.training.trainer import StepResult


@dataclass(frozen=True, repr=False)
class Step:
    state: np.ndarray
    q_values: np.ndarray  # An actor's logits, for actor-critic.
    action: int
    reward: int  # Unclipped points.
    next_state: np.ndarray
    terminal: bool
    epsilon: float  # The exploration rate.
    update: Update | None  # Made during this step, on a batch from the memory.
    action_names: tuple[str, ...]

    @classmethod
    def from_result(cls, result: StepResult, envs: VectorEnv, update: Update | None) -> Self:
        """The first environment's part of `result`."""
        return cls(
            state=result.states[0],
            q_values=result.decision.action_values[0],
            action=int(result.decision.actions[0]),
            reward=int(result.outcome.rewards[0]),
            next_state=envs.states[0],
            terminal=bool(result.outcome.terminal[0]),
            epsilon=result.decision.exploration_rate,
            update=update,
            action_names=envs.ACTIONS,
        )

    @property
    def target(self) -> float | None:
        """The mean target of the update's batch."""
        return float(self.update.targets.mean()) if self.update else None

    @property
    def loss(self) -> float | None:
        return self.update.loss if self.update else None

    def __repr__(self) -> str:
        text = f"Action {self.action_names[self.action]}, reward {self.reward}"
        text += ", life lost" if self.terminal else ""
        text += f", exploration rate {self.epsilon:.3f}. "
        if not self.update:
            return text + "No update in this step."
        return text + (
            f"Update on {len(self.update.targets)} transitions: mean prediction "
            f"{self.update.predictions.mean():.3f}, mean target {self.target:.3f}, "
            f"loss {self.loss:.3g}."
        )

    def _repr_png_(self) -> bytes:
        from matplotlib.figure import Figure

        from breakout_tf.visualization import figures

        figure = Figure(figsize=(11, 2.6), dpi=80, layout="constrained")
        ratios = (2.4, 1, 1) if self.update else (2.4, 1)
        state_axes, value_axes, *scatter_axes = figure.subplots(1, len(ratios), width_ratios=ratios)
        figure.suptitle(repr(self), fontsize=10)
        figures.show_state(state_axes, self.state)
        figures.style_axes(value_axes, "Action values")
        colors = figures.make_bar_colors(self.action, len(self.q_values))
        value_axes.bar_label(
            value_axes.bar(self.action_names, self.q_values, color=colors), fmt="%.3f"
        )
        value_axes.margins(y=0.2)
        if self.update:
            (axes,) = scatter_axes
            figures.style_axes(axes, "Target (y) against prediction (x)")
            axes.plot(self.update.predictions, self.update.targets, ".", color=figures.BLUE)
            axes.axline((self.target or 0,) * 2, slope=1, color=figures.GRAY, linewidth=1)
        return figures.encode_png(figure)
