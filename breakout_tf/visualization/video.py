"""Episodes as MP4 or GIF files, and as video in a notebook."""

import base64
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from breakout_tf.errors import BreakoutError, translate_interrupt
from breakout_tf.inference.evaluation import describe_outcome, make_protocol, play_episodes
from breakout_tf.inference.loading import AgentLike, load_policy
from breakout_tf.storage.atomic_write import (
    PathLike,
    open_atomic,
    resolve_path,
    translate_os_errors,
)

FPS = 30  # One step per frame: twice the speed of the real game.
MAX_STEPS = 6_000
INTERRUPT_MESSAGE = "Stopped before the video was complete. No file was written."
PALETTE_FILTER = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
FORMATS: dict[str, dict] = {
    # H.264 in 4:2:0 is what every browser plays.
    ".mp4": {"output_params": ["-preset", "veryfast", "-crf", "24"], "quality": None},
    ".gif": {"output_params": ["-vf", PALETTE_FILTER], "codec": "gif", "pix_fmt_out": "pal8"},
}


@dataclass(frozen=True)
class Video:
    """Plays in a notebook cell. The bytes are in the output, so it needs no file or server."""

    caption: str
    data: bytes = field(repr=False)
    suffix: str = ".mp4"

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.data).decode()
        tag = (
            f'<img src="data:image/gif;base64,{data}">'
            if self.suffix == ".gif"
            else f'<video controls autoplay loop muted src="data:video/mp4;base64,{data}"></video>'
        )
        return f"{tag}<p>{self.caption}</p>"


@translate_interrupt(INTERRUPT_MESSAGE)
def encode_video(
    images: Iterable[np.ndarray], file: PathLike | None = None, overwrite: bool = False
) -> tuple[bytes, str]:
    """RGB images as the bytes and the suffix of a video, which is also written to `file`."""
    path = None if file is None else _validate_video_path(resolve_path(file), overwrite)
    suffix = path.suffix.lower() if path else ".mp4"
    images = iter(images)
    first_image = next(images)
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, "video" + suffix)
        options = {"fps": FPS, "macro_block_size": 2, "ffmpeg_log_level": "error"} | FORMATS[suffix]
        writer = imageio_ffmpeg.write_frames(temporary_path, first_image.shape[1::-1], **options)
        with closing(writer):
            writer.send(None)
            for image in itertools.chain([first_image], images):
                writer.send(np.ascontiguousarray(image))
        data = temporary_path.read_bytes()
    if path:
        with open_atomic(path) as destination:
            destination.write(data)
    return data, suffix


def _validate_video_path(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() not in FORMATS:
        raise BreakoutError(f"Cannot write {path}: the name must end in .mp4 or .gif.")
    if path.exists() and not overwrite:
        raise BreakoutError(
            f"{path} already exists. Name another file, or pass --overwrite (overwrite=True)."
        )
    with translate_os_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path


@translate_interrupt(INTERRUPT_MESSAGE)
def watch(
    agent: AgentLike = "fast",
    file: PathLike | None = None,
    *,
    seed: int = 0,
    sticky: float = 0.0,
    max_steps: int = MAX_STEPS,
    sample: bool = False,
    overwrite: bool = False,
) -> Video:
    """A video of one episode. With `file`, it is also saved as an MP4 or a GIF."""
    policy, caption = load_policy(agent), ""
    protocol = make_protocol(policy, seed, sticky, max_steps=max_steps, sample=sample)

    def generate_images() -> Iterator[np.ndarray]:
        nonlocal caption
        for move in play_episodes(policy, protocol, color=True):
            caption = describe_outcome(move.outcome)
            yield cv2.resize(move.screen, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)

    data, suffix = encode_video(generate_images(), file, overwrite)
    return Video(caption, data, suffix)
