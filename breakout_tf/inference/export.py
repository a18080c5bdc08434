"""The SavedModel of an agent, and its atomic replacement."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from breakout_tf.backend import keras, tf
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError
from breakout_tf.models.network import build_model
from breakout_tf.storage import atomic_write
from breakout_tf.storage.settings_file import read_settings, write_settings

AGENT_FILENAME, GRAPH_FILENAME = "agent.json", "saved_model.pb"
ARCHITECTURE_FILENAME = "network.json"
# An export is written under the first name. Renaming it to the second commits it, and it is then
# copied into place. Until that is finished, `read_export` reads the committed one.
STAGING_NAME, COMMITTED_NAME = "export.partial", "export.committed"
NOT_UINT8_MESSAGE = (
    "Screens must be uint8, from 0 to 255, as the game gives them. Do not scale them."
)


def is_export(directory: Path) -> bool:
    return (directory / AGENT_FILENAME).is_file() or (directory / COMMITTED_NAME).is_dir()


def claim_export_directory(directory: Path) -> None:
    atomic_write.claim_directory(
        directory, AGENT_FILENAME, "export", (STAGING_NAME, COMMITTED_NAME)
    )
    if (directory / AGENT_FILENAME).exists():
        read_settings(directory / AGENT_FILENAME)  # Other programs use this filename too.


def write_export(
    directory: Path,
    settings: Settings,
    architecture: KerasSpec | None,
    model: keras.Model,
    predict: Callable,
) -> None:
    claim_export_directory(directory)
    module, signature = _build_module(settings, model, predict)
    if architecture:  # Makes a missing network.json an error, and not the stock network.
        module.has_custom_architecture = tf.Variable(True, trainable=False)
    staging = directory / STAGING_NAME
    with atomic_write.translate_os_errors(directory):
        try:
            _install_committed_export(directory)
            shutil.rmtree(staging, ignore_errors=True)
            tf.saved_model.save(module, str(staging), signatures=signature)
            write_settings(staging / AGENT_FILENAME, settings)
            if architecture:
                (staging / ARCHITECTURE_FILENAME).write_text(json.dumps(architecture.config))
            atomic_write.replace_file(staging, directory / COMMITTED_NAME)
            try:
                _install_committed_export(directory)
            except KeyboardInterrupt:
                _install_committed_export(directory)
                raise
        except tf.errors.OpError as error:
            raise OSError(error.message) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def read_export(directory: Path) -> tuple[Settings, keras.Model]:
    if (directory / COMMITTED_NAME).is_dir():
        directory /= COMMITTED_NAME
    settings = read_settings(directory / AGENT_FILENAME)
    try:
        saved = tf.saved_model.load(str(directory))
        if hasattr(saved, "has_custom_architecture"):
            model = KerasSpec(json.loads((directory / ARCHITECTURE_FILENAME).read_bytes())).build()
        else:
            model = build_model(settings)
        model.set_weights([weight.numpy() for weight in saved.weights])
    except BreakoutError:
        raise
    except Exception as error:  # TensorFlow raises many kinds of exception for a corrupt file.
        raise BreakoutError(
            f"The export in {directory} has a missing, truncated or damaged file. "
            "Copy the whole directory again, or export the agent again."
        ) from error
    return settings, model


def _build_module(
    settings: Settings, model: keras.Model, predict: Callable
) -> tuple[tf.Module, Callable]:
    """The module with `serve` and `act`, and the function for `serving_default`."""
    (spec,) = predict.input_signature  # type: ignore[attr-defined]

    def serve(screens: tf.Tensor) -> tf.Tensor:
        if screens.dtype == tf.uint8:
            return predict(screens)
        tf.Assert(False, [NOT_UINT8_MESSAGE])
        return tf.zeros((0, model.output_shape[0][1]))

    def act(screens: tf.Tensor) -> tf.Tensor:
        values = serve(screens)
        if not settings.play_temperature:
            return tf.argmax(values, axis=1)
        return tf.random.categorical(values / settings.play_temperature, 1, seed=settings.seed)[
            :, 0
        ]

    def serve_signature(screens: tf.Tensor) -> tf.Tensor:
        """A signature has one dtype, and TensorFlow truncates floats to it before the call."""
        is_scaled = tf.reduce_max(tf.cast(screens[:, -1], tf.float32), axis=(1, 2, 3)) <= 1
        tf.Assert(~tf.reduce_any(is_scaled), [NOT_UINT8_MESSAGE])
        return predict(screens)

    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.serve, module.act = (tf.function(f, autograph=False) for f in (serve, act))
    # With only a uint8 trace, TensorFlow would truncate floats to a black screen.
    for dtype in (tf.uint8, tf.float16, tf.float32, tf.float64):
        for function in (module.serve, module.act):
            function.get_concrete_function(tf.TensorSpec(spec.shape, dtype))
    return module, tf.function(serve_signature, autograph=False).get_concrete_function(spec)


def _install_committed_export(directory: Path) -> None:
    """Idempotent. The graph is absent meanwhile, so TensorFlow never loads a mix of two exports."""
    committed = directory / COMMITTED_NAME
    if not committed.is_dir():
        return
    for name in (GRAPH_FILENAME, ARCHITECTURE_FILENAME):
        (directory / name).unlink(missing_ok=True)
    paths = [path.relative_to(committed) for path in committed.rglob("*") if path.is_file()]
    for path in sorted(paths, key=lambda path: (path.name == GRAPH_FILENAME, path)):
        (directory / path).parent.mkdir(exist_ok=True)
        with atomic_write.open_atomic(directory / path) as file:
            file.write((committed / path).read_bytes())
    shutil.rmtree(directory / STAGING_NAME, ignore_errors=True)
    atomic_write.replace_file(committed, directory / STAGING_NAME)
