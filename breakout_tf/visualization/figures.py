"""What the figures share. They bypass pyplot, which keeps every figure alive."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter

from breakout_tf.storage.history import HUMAN_SCORE

BLUE, ORANGE, GRAY = "#1f6fb4", "#e8770e", "#8a8a8a"


def encode_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def draw_human_score(axes: Axes) -> None:
    axes.axhline(
        HUMAN_SCORE, color=ORANGE, linestyle="--", linewidth=1, label=f"human ({HUMAN_SCORE})"
    )


def style_axes(axes: Axes, title: str, steps: bool = False) -> None:
    axes.set_title(title, fontsize=10, loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    if steps:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def make_bar_colors(selected: int, count: int) -> list[str]:
    return [ORANGE if index == selected else BLUE for index in range(count)]


def tile_frames(state: np.ndarray) -> np.ndarray:
    """A state's frames in a row, with a white line between them."""
    padded = np.pad(state, ((0, 0), (0, 1), (0, 0)), constant_values=255)
    return np.hstack(list(np.moveaxis(padded, -1, 0)))


def show_state(axes: Axes, state: np.ndarray) -> AxesImage:
    style_axes(axes, "State: four frames, oldest first")
    axes.set_axis_off()
    # The gamma brightens the ball, which downsampling averages with the background.
    norm = PowerNorm(0.6, 0, 255)
    return axes.imshow(tile_frames(state), cmap="gray", norm=norm, interpolation="nearest")
