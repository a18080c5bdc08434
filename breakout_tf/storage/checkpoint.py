"""The checkpoint file: a zip of `state.json` and of NumPy arrays compressed with Zstandard."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError
from breakout_tf.storage.atomic_write import open_atomic
from breakout_tf.storage.history import HISTORY_DTYPE, History
from breakout_tf.storage.migrations import ADDED_SETTINGS, FORMAT, validate_format
from breakout_tf.storage.settings_file import serialize_settings

# The settings that give the weights their meaning, and those that the other arrays also depend on.
NETWORK_SETTINGS = (
    *(
        "game",
        "coarse",
        "center_paddle",
        "input_frames",
        "differences",
        "difference_gain",
        "encoder",
        "patches",
    ),
    *("middle_filters", "layer_norm", "algorithm", "dueling", "temperature"),
)
STATE_SETTINGS = (
    *("simulator", "parallel_games", "memory_size", "prioritized", "async_updates"),
    *("optimizer", "muon"),
)
ROLLOUT_SETTINGS = ("n_step", "batch_size", "epochs")


def name_variables(groups: dict[str, list]) -> dict[str, Any]:
    """By position, as in network/0, because Keras' own names vary between versions."""
    return {f"{name}/{i}": item for name, items in groups.items() for i, item in enumerate(items)}


def write_checkpoint(
    path: Path, settings: Settings, state: dict[str, Any], arrays: dict[str, Any]
) -> None:
    state = {"format": FORMAT, "settings": serialize_settings(settings), **state}
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps(state))
        for name, array in arrays.items():
            with (
                archive.open(f"{name}.npy.zst", "w", force_zip64=True) as member,
                zstandard.ZstdCompressor(level=1).stream_writer(member, closefd=False) as stream,
            ):
                np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)


class CheckpointReader:
    """One open file, so that every read sees the same checkpoint while a trainer replaces it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.state: dict[str, Any] = json.loads(archive.read("state.json"))
        validate_format(self.state["format"])
        if "history" in self.state:  # Before format 6.
            self.state["episodes"] = len(self.state["history"])

    def read_history(self) -> History:
        if "history" in self.state:
            return History(np.array(list(map(tuple, self.state["history"])), HISTORY_DTYPE))
        rows = np.empty(self.state["episodes"], HISTORY_DTYPE)
        self.restore_arrays({"history": rows})
        return History(rows)

    def validate_settings(self, settings: Settings, network_only: bool = False) -> None:
        """Refuse an edit of settings.json that would misinterpret the stored arrays."""
        # An older checkpoint does not record its settings, but it predates those of format 6.
        recorded = self.state.get("settings") or serialize_settings(settings) | ADDED_SETTINGS[6]
        saved = Settings(**recorded)
        names = list(NETWORK_SETTINGS)
        if not network_only:
            names += STATE_SETTINGS
            names += ROLLOUT_SETTINGS if settings.algorithm == "actor_critic" else ()
            names += (
                ["target_period"]
                if bool(saved.target_period) != bool(settings.target_period)
                else []
            )
        for name in names:
            if (expected := getattr(saved, name)) != (actual := getattr(settings, name)):
                raise BreakoutError(
                    f"It was trained with {name}={expected!r}, and settings.json has {actual!r}. "
                    "Undo the change to settings.json, or train in a new directory."
                )

    def restore_arrays(self, arrays: dict[str, Any]) -> None:
        """Fill `arrays`, which may be TensorFlow variables."""
        for name, array in arrays.items():
            compressed = self._archive.read(f"{name}.npy.zst")  # A whole read checks the CRC.
            with zstandard.ZstdDecompressor().stream_reader(compressed) as stream:
                np.lib.format.read_magic(stream)
                shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
                buffer = array if isinstance(array, np.ndarray) else np.array(array.numpy())
                if (shape, dtype) != (buffer.shape, buffer.dtype):
                    raise BreakoutError(
                        f"Its {name} is {dtype} {shape}, but settings.json needs {buffer.dtype} "
                        f"{buffer.shape}. Undo the change to settings.json."
                    )
                # In place, because a second copy of a large replay memory might not fit.
                if stream.readinto(buffer.reshape(-1, copy=False).view(np.uint8)) != buffer.nbytes:
                    raise EOFError(f"{name} is truncated")
            if buffer is not array:
                array.assign(buffer)


@contextmanager
def open_checkpoint(path: Path) -> Iterator[CheckpointReader]:
    advice = "Copy the whole run directory again, or train in a new one."
    try:
        with zipfile.ZipFile(path) as archive:
            yield CheckpointReader(archive)
    except BreakoutError as error:
        raise BreakoutError(f"Cannot use {path}: {error}") from error
    except FileNotFoundError as error:
        raise BreakoutError(f"{path} is missing. {advice}") from error
    except Exception as error:  # A corrupt archive raises many kinds of exception.
        raise BreakoutError(
            f"{path} is truncated or damaged, or does not belong to its settings.json ({error}). "
            + advice
        ) from error
