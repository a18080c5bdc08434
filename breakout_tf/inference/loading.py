"""Any agent argument as a `Policy`."""

from itertools import product
from pathlib import Path

from breakout_tf.backend import keras, use_default_keras_config
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.config.settings import FRAMES_PER_STATE, Settings
from breakout_tf.envs import ENV_CLASSES
from breakout_tf.errors import BreakoutError, make_unknown_name_error
from breakout_tf.inference.export import AGENT_FILENAME, is_export, read_export
from breakout_tf.inference.policy import Policy
from breakout_tf.models.network import build_model
from breakout_tf.storage.atomic_write import PathLike, resolve_path
from breakout_tf.storage.checkpoint import name_variables
from breakout_tf.storage.run_directory import SETTINGS_FILENAME, is_run, open_run_checkpoint
from breakout_tf.storage.settings_file import read_settings
from breakout_tf.storage.shipped import SAVED_MODELS_DIRECTORY, SHIPPED_AGENTS

type AgentLike = Policy | keras.Model | PathLike


def load_policy(agent: AgentLike = "fast", *, play_temperature: float | None = None) -> Policy:
    """From a run, an export, a Keras model, or a shipped agent: fast, classic or pygame.

    `play_temperature` replaces the agent's own.
    """
    if play_temperature is not None:
        policy = load_policy(agent)
        return Policy(policy.settings.replace(play_temperature=play_temperature), policy.model)
    if isinstance(agent, Policy):
        return agent
    if isinstance(agent, keras.Model):
        return _wrap_keras_model(agent)
    directory = resolve_path(agent)
    if agent in SHIPPED_AGENTS and not (is_run(directory) or is_export(directory)):
        directory = SAVED_MODELS_DIRECTORY / agent
    if is_export(directory):
        return Policy(*read_export(directory))
    if is_run(directory):
        return _load_run(directory)
    if directory.exists():
        raise BreakoutError(
            f"{directory} is neither a run nor an export: it has no {SETTINGS_FILENAME} and no "
            f"{AGENT_FILENAME}. Name the directory that holds one of them."
        )
    hint = make_unknown_name_error("agent", str(agent), SHIPPED_AGENTS)
    raise BreakoutError(f"{directory} does not exist. {hint}")


def _load_run(directory: Path) -> Policy:
    settings = read_settings(directory / SETTINGS_FILENAME)
    with open_run_checkpoint(directory) as reader:
        reader.validate_settings(settings, network_only=True)
        config = reader.state.get("architecture")
        model = KerasSpec(config).build() if config else build_model(settings)
        reader.restore_arrays(name_variables({"network": model.weights}))
    return Policy(settings, model)


@use_default_keras_config()
def _wrap_keras_model(network: keras.Model) -> Policy:
    """The input shape determines the game and the frame size."""
    options = {
        (*ENV_CLASSES[game].get_frame_shape(coarse), FRAMES_PER_STATE): (game, coarse)
        for game, coarse in product(ENV_CLASSES, (False, True))
    }
    input_shape = getattr(network, "input_shape", None)
    if not isinstance(input_shape, tuple) or input_shape[1:] not in options:
        raise BreakoutError(
            f"The model's input must be a keras.Input of a state's shape: {list(options)}, "
            f"and it is {input_shape}."
        )
    game, coarse = options[input_shape[1:]]
    states = keras.Input(input_shape[1:], dtype="uint8", name="states")
    q = network(keras.ops.cast(states, network.inputs[0].dtype))
    expected_shape = (None, len(ENV_CLASSES[game].ACTIONS))
    if getattr(q, "shape", None) != expected_shape:
        raise BreakoutError(
            f"The model must output one value per action of the {game} game, {expected_shape}, "
            f"and it outputs {network.output_shape}."
        )
    q = keras.ops.cast(q, "float32")
    model = keras.Model(states, [q, keras.ops.max(q, axis=1, keepdims=True)])
    return Policy(Settings(game=game, coarse=coarse), model)
