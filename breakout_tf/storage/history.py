"""A run's history: a row for each episode."""

from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from breakout_tf.errors import BreakoutError

HISTORY_FILENAME = "history.csv"
HISTORY_DTYPE = np.dtype(
    [
        ("step", "<i8"),
        ("seconds", "<f8"),
        ("score", "<i8"),
        ("length", "<i8"),
        ("truncated", "?"),
        ("epsilon", "<f8"),
        ("loss", "<f8"),
        ("mean_q", "<f8"),
    ]
)
CURVE_COLUMNS = ["step", "seconds", "score"]
MEAN_WINDOW = 50  # Episodes in the running mean.
HUMAN_SCORE = 30.5  # On the Atari game (Wang et al. 2016).


class History:
    """Appending and formatting take time in proportion to the new rows, not to all of them."""

    def __init__(self, rows: np.ndarray | None = None) -> None:
        self._buffer = np.empty(0, HISTORY_DTYPE) if rows is None else rows
        self._length = len(self._buffer)
        self._csv = bytearray(",".join(HISTORY_DTYPE.names or ()).encode() + b"\n")
        self._csv_length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> np.ndarray:
        return self._buffer[: self._length]

    def append(self, row: tuple) -> None:
        if self._length == len(self._buffer):
            self._buffer = np.resize(self._buffer, 2 * self._length + 1)
        self._buffer[self._length] = row
        self._length += 1

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, copy=True)

    def to_csv(self) -> bytearray:
        new_rows = pd.DataFrame(self.rows[self._csv_length :])
        self._csv += new_rows.to_csv(header=False, index=False, lineterminator="\n").encode()
        self._csv_length = self._length
        return self._csv


def read_curve(run_directory: Path) -> pd.DataFrame:
    """The step, seconds and score of each episode, in order, even from a spreadsheet's file."""
    path = run_directory / HISTORY_FILENAME

    def fail(reason: object) -> NoReturn:
        raise BreakoutError(
            f"Cannot use {path}: {reason}. Opening the run with Trainer writes the file again "
            "from the checkpoint."
        )

    try:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, encoding="utf-8-sig", skip_blank_lines=False
        )
    except Exception as error:  # The csv module, pandas and the codec each have their own.
        fail(error)
    table = table.rename(columns=lambda name: name.strip().lower())
    if missing := [name for name in CURVE_COLUMNS if list(table).count(name) != 1]:
        fail(f"its first line must name the column {missing[0]!r} once")
    # A row with no number for its step is empty, or a summary such as an average.
    text = table[CURVE_COLUMNS][table["step"].fillna("").str.contains(r"\d")]
    text["seconds"] = text["seconds"].str.replace(r",(?=\d\d?\s*$)", ".", regex=True)
    curve = text.apply(pd.to_numeric, errors="coerce").astype(float)
    if curve["step"].nunique() > 2 and np.allclose(curve.iloc[-1], curve.mean(), 0, 0.5):
        curve = curve[:-1]  # An average of every column.
    is_invalid = ~np.isfinite(curve).all(axis=1) | (curve[["step", "score"]] % 1 != 0).any(axis=1)
    if is_invalid.any():
        index = is_invalid.idxmax()
        values = table.loc[index, CURVE_COLUMNS].to_dict()
        fail(f"line {index + 2} is not an episode, with a whole step and score: {values}")
    # Episodes that end in one step are ordered by score, so that the row order has no effect.
    return curve.sort_values(["step", "score"], ignore_index=True)


def compute_running_mean(history: pd.DataFrame) -> pd.Series:
    return history["score"].rolling(MEAN_WINDOW, min_periods=1).mean()
