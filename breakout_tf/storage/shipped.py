"""The agents and the recorded runs that ship with the package."""

from pathlib import Path

from breakout_tf.errors import make_unknown_name_error

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has saved_models inside the package, and a checkout has it beside the package.
SAVED_MODELS_DIRECTORY = _PACKAGE_DIRECTORY / "saved_models"
if not SAVED_MODELS_DIRECTORY.is_dir():
    SAVED_MODELS_DIRECTORY = _PACKAGE_DIRECTORY.parent / "saved_models"
RECORDED_DIRECTORY = SAVED_MODELS_DIRECTORY / "recorded"
SHIPPED_AGENTS = ("fast", "classic", "pygame")


def recorded(study: str) -> Path:
    """The directory of a recorded study, for `compare`. Each run has its settings and history."""
    studies = sorted(path.name for path in RECORDED_DIRECTORY.iterdir() if path.is_dir())
    if study not in studies:
        raise make_unknown_name_error("study", study, studies)
    return RECORDED_DIRECTORY / study
