"""Many runs, over settings and seeds."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from tqdm import tqdm

from breakout_tf.config.presets import describe_settings, get_changes_from_preset, preset
from breakout_tf.config.settings import Settings
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError, translate_interrupt, validate_number
from breakout_tf.experiments import executors
from breakout_tf.storage.atomic_write import PathLike, resolve_path
from breakout_tf.storage.history import HISTORY_FILENAME
from breakout_tf.storage.run_directory import open_run_checkpoint, resolve_settings

BYTES_PER_PROCESS = 1.2e9  # Without the replay memory.

type Choice = str | Settings


@translate_interrupt("Stopped. The same sweep resumes its runs.")
def sweep(
    presets: Choice | Iterable[Choice] | Mapping[str, Choice],
    seeds: int | Iterable[int] = 3,
    out: PathLike = "runs/sweep",
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    initial_agent: Any = None,
    callbacks: Iterable[Any] = (),
    **changes: Any,
) -> Path:
    """Train each preset on each seed, in `out/<name>/seed<n>`, and return `out` for `compare`.

    `changes`, such as `steps=100_000`, apply to all. Finished runs are skipped and others resumed.
    """
    out = resolve_path(out)
    workers = None if workers is None else validate_number("workers", workers, int, 1)
    if "seed" in changes:
        raise BreakoutError("A sweep sets each run's seed. Give seeds, not seed.")
    if initial_agent is not None or callbacks:  # Otherwise this process needs no TensorFlow.
        from breakout_tf.api import load_policy, validate_callbacks

        initial_agent = None if initial_agent is None else load_policy(initial_agent)
        callbacks = validate_callbacks(callbacks)
    seeds = list(
        seeds
        if isinstance(seeds, Iterable)
        else range(validate_number("seeds", seeds, int, 1, 10_000))
    )
    runs = {
        (directory := out / name / f"seed{seed}"): resolve_settings(
            settings, {"seed": seed}, directory
        )
        for name, settings in _name_settings(presets, changes, initial_agent).items()
        for seed in seeds
    }
    if not runs:
        raise BreakoutError("A sweep needs at least one preset and one seed.")
    tasks = {
        directory: _serialize_task(settings, directory.relative_to(out), initial_agent, callbacks)
        for directory, settings in runs.items()
        if not _is_finished(directory, settings)
    }
    if not tasks:
        return out
    if scheduler:
        results = executors.run_on_cluster(tasks, scheduler)
    else:
        results = executors.run_locally(tasks, workers, max(map(_estimate_bytes, runs.values())))
    with closing(results):
        bar = tqdm(results, total=len(runs), initial=len(runs) - len(tasks), unit="run")
        failures = [f"{directory.relative_to(out)}: {error}" for directory, error in bar if error]
    if failures:
        raise BreakoutError(
            f"{len(failures)} of {len(runs)} runs failed. The others are in {out}, and the same "
            "sweep again retries only these:\n" + "\n".join(failures)
        )
    return out


def _name_settings(
    presets: Any, changes: dict[str, Any], initial_policy: Any
) -> dict[str, Settings]:
    """Each choice with `changes` applied, by the name of its directory."""
    resolve = partial(resolve_settings, directory=None)
    if initial_policy:
        from breakout_tf.training.warm_start import resolve_warm_start_settings

        resolve = partial(resolve_warm_start_settings, policy=initial_policy)
    if isinstance(presets, Mapping):
        names, choices = list(presets), list(presets.values())
    else:
        choices = (
            list(presets)
            if isinstance(presets, Iterable) and not isinstance(presets, str)
            else [presets]
        )
        names = _make_names([c if isinstance(c, Settings) else preset(c) for c in choices])
    named: dict[str, Settings] = {}
    for name, choice in zip(names, choices, strict=True):
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w .,=+-]*", name):
            raise BreakoutError(
                f"{name!r} cannot name a directory. Use a string of letters, digits and spaces."
            )
        if name.casefold() in map(str.casefold, named):
            raise BreakoutError(f"The sweep has {name!r} twice. Remove one.")
        named[name] = settings = resolve(choice, changes)
        own_changes = get_changes_from_preset(choice) if isinstance(choice, Settings) else {}
        for key in own_changes.keys() & changes.keys():
            if own_changes[key] != getattr(settings, key):
                raise BreakoutError(
                    f"{key} is {own_changes[key]!r} in {name!r} and {changes[key]!r} for the whole "
                    "sweep. Give it in one place."
                )
    if not isinstance(presets, Mapping) and len(set(named.values())) < len(named):
        raise BreakoutError(f"With {changes}, two of {list(named)} have the same settings.")
    return named


def _make_names(choices: list[Settings]) -> list[str]:
    """The budget is part of a name only where it is needed to tell two apart."""
    counts = Counter(names := [describe_settings(settings) for settings in choices])
    return [
        name
        + "".join(f",{unit}={limit}" for unit, limit in settings.budget.items() if counts[name] > 1)
        for name, settings in zip(names, choices, strict=True)
    ]


def _is_finished(directory: Path, settings: Settings) -> bool:
    try:
        with open_run_checkpoint(directory) as reader:
            state = reader.state
    except BreakoutError:  # The run itself reports it, without delaying the others.
        return False
    if settings.variant:
        from breakout_tf.agents.variants import compute_code_digest, get_agent_class

        digest = compute_code_digest(get_agent_class(settings))
        if state.get("code_digest", digest) != digest:
            raise BreakoutError(
                f"The class {settings.variant} has changed since {directory} was trained. "
                "Name a new out directory, or delete that variant's runs."
            )
    progress = settings.compute_progress(state["steps"], state["seconds"], state["episodes"])
    return progress >= 1 and (directory / HISTORY_FILENAME).exists()


def _estimate_bytes(settings: Settings) -> float:
    frame_shape = ENV_CLASSES[settings.game].get_frame_shape(settings.coarse)
    return BYTES_PER_PROCESS + settings.memory_size * math.prod(frame_shape)


def _serialize_task(settings: Settings, name: Path, initial_policy: Any, callbacks: Any) -> bytes:
    """A function of a directory. It carries the classes that a notebook defined to the worker."""
    agent_class, custom_objects = None, {}
    if settings.variant:
        from breakout_tf.agents import get_agent_class

        agent_class = get_agent_class(settings)
    if "keras" in sys.modules:
        custom_objects = sys.modules["keras"].saving.get_custom_objects()
    # Nested, because unpickling the policy needs the custom objects to be registered.
    arguments = cloudpickle.dumps((settings, name, initial_policy, callbacks))
    return cloudpickle.dumps(partial(_train_run, agent_class, dict(custom_objects), arguments))


def _train_run(agent_class: Any, custom_objects: dict, arguments: bytes, directory: Path) -> None:
    from breakout_tf.agents.variants import variant
    from breakout_tf.api import Trainer
    from breakout_tf.backend import keras

    for key, custom_object in custom_objects.items():
        keras.saving.register_keras_serializable(*key.split(">", 1))(custom_object)
    if agent_class:
        variant(agent_class)
    settings, name, initial_policy, callbacks = cloudpickle.loads(arguments)
    for callback in callbacks:
        callback.subdirectory = name
    with Trainer(settings, directory, initial_agent=initial_policy) as trainer:
        trainer.train(show=False, callbacks=callbacks)
