"""Named settings. `settings.py` describes each value, and the comments here give its reason."""

import shlex
from typing import Any

from breakout_tf.config.settings import BUDGETS, Settings
from breakout_tf.errors import make_unknown_name_error

PYTHON_ONLY_SETTINGS = ("variant", "encoder", "optimizer")

_CLASSIC = Settings()

# What the presets that train on the simulator share.
_SIMULATED = _CLASSIC.replace(
    steps=6_000_000,
    simulator=True,
    parallel_games=128,
    sticky=0.25,  # The default of ALE/Breakout-v5.
    sticky_fraction=0.5,  # One agent then learns both versions of the game.
    coarse=True,  # The ball remains visible at 42x36, with a quarter of the computation.
    center_paddle=True,  # Catching the ball is one skill, not one for each paddle position.
    input_frames=3,
    differences=True,  # They remove the static bricks, which outweigh the ball.
    difference_gain=32,  # The ball is a few dim pixels.
    patches=True,  # Acting is half of the computation, and this network costs a fifth as much.
    layer_norm=True,  # Keeps learning stable at a high learning rate.
    bfloat16=False,  # Its speed under XLA is not measured.
    async_updates=True,  # One core acts while another learns.
    gamma=0.98,  # A short horizon lowers the variance of the returns.
    learning_rate=3e-3,
    decay_fraction=0.9,  # Late in a run, gradient noise is what loses lives.
)

_FAST = _SIMULATED.replace(
    dueling=True,  # Most actions in most states have the same value.
    temperature=0.02,  # It explores among near-ties and avoids bad actions, so epsilon is 0.
    play_temperature=0.007,  # A greedy policy repeats one trajectory until the time limit.
    value_weight=1,
    epsilon_start=0,
    epsilon_end=0,
    n_step=8,  # A reward propagates this far in one update. More would delay learning.
    trace_decay=0.85,
    gamma=0.99,  # The last bricks are many bounces apart.
    mirror=True,  # The game is nearly symmetric.
    target_period=0,
    life_penalty=3,  # With few bricks left, a life would otherwise be worth almost nothing.
    memory_size=16_384,
    window_size=512,  # Recorded values are accurate for only a few updates.
    priority_alpha=0.8,  # Most steps, with the ball far from the paddle, have no error.
    priority_beta=0.6,
    warmup=1_024,
    update_every=512,
    batch_size=320,  # One update then takes as long as the steps that it overlaps.
)

_A2C = _SIMULATED.replace(
    algorithm="actor_critic",
    play_temperature=0.5,
    n_step=4,
    learning_rate=1e-3,  # Without a clip, the policy does not improve at a higher rate.
    batch_size=256,
    value_weight=20,  # The critic's errors are small, and they are what trains the convolutions.
    entropy_weight=0.05,  # With less, the policy collapses before it has learned to track the ball.
)

_PPO = _A2C.replace(
    n_step=8,
    trace_decay=0.8,
    epochs=2,
    clip_range=0.2,
    learning_rate=3e-3,
    value_weight=6,
    entropy_weight=0.03,
)

# Without the simulator a step costs tens of times more, so each is learned from more often.
_SLOW_ENV_CHANGES: dict[str, dict[str, Any]] = {
    "fast": {"parallel_games": 64, "update_every": 64, "batch_size": 128},
    "a2c": {"parallel_games": 64, "batch_size": 128},
    "ppo": {"parallel_games": 64, "batch_size": 128},
}

_PYGAME = _FAST.replace(
    **_SLOW_ENV_CHANGES["fast"],
    steps=500_000,
    game="pygame",
    simulator=False,
    sticky=0,
    sticky_fraction=1,
    coarse=False,
    patches=False,
    middle_filters=64,
    trace_decay=0.8,
    life_penalty=1,  # An episode has one life, so losing it already costs the remaining bricks.
    temperature=0.01,
    play_temperature=0.005,
    value_weight=3,
    learning_rate=2e-3,
    decay_fraction=0.7,
)

PRESETS: dict[str, Settings] = {
    name: settings.replace(preset=name)
    for name, settings in {
        "fast": _FAST,
        "classic": _CLASSIC,
        "double": _CLASSIC.replace(double=True),
        "dueling": _CLASSIC.replace(dueling=True),
        "prioritized": _CLASSIC.replace(prioritized=True),
        "a2c": _A2C,
        "ppo": _PPO,
        "pygame": _PYGAME,
    }.items()
}


def preset(name: str = "fast", /, **changes: Any) -> Settings:
    """The preset `name` with `changes`, as in `preset("classic", double=True)`."""
    if not isinstance(name, str) or name not in PRESETS:
        raise make_unknown_name_error("preset", name, PRESETS)
    is_simulated = changes.get("game", "atari") == "atari" and changes.get("simulator", True)
    return _get_defaults(name, is_simulated).replace(**changes)


def _get_defaults(name: str, is_simulated: bool) -> Settings:
    defaults = PRESETS.get(name, _CLASSIC)
    if defaults.simulator and not is_simulated:
        return defaults.replace(simulator=False, **_SLOW_ENV_CHANGES[name])
    return defaults


def get_changes_from_preset(settings: Settings) -> dict[str, Any]:
    """The effective settings that differ from their preset's, except the seed and the budget."""
    defaults = vars(_get_defaults(settings.preset, settings.is_enabled("simulator")))
    defaults = defaults | {"simulator": PRESETS.get(settings.preset, _CLASSIC).simulator}
    ignored = ("preset", "seed", "checkpoint_seconds", *BUDGETS)
    return {
        name: value
        for name, value in vars(settings).items()
        if value != defaults[name] and name not in ignored and settings.has_effect(name)
    }


def describe_settings(settings: Settings) -> str:
    """A short name, such as `classic,n_step=3`."""
    changes = get_changes_from_preset(settings)
    return ",".join([settings.preset, *(f"{name}={value}" for name, value in changes.items())])


def format_options(settings: Settings) -> list[str]:
    """Each CLI option that these settings need, less --seed, with its value quoted for a shell."""
    options = []
    for name, value in (settings.budget | get_changes_from_preset(settings)).items():
        text = str(value).lower() if isinstance(value, bool) else str(value)
        options.append(shlex.join([f"--{name.replace('_', '-')}", text]))
    return options


def format_command(settings: Settings) -> str:
    """The command that trains with these settings, or the Python call if the CLI cannot."""
    changes = get_changes_from_preset(settings)
    if not changes.keys() & set(PYTHON_ONLY_SETTINGS):
        return " ".join(
            ["breakout-tf train", shlex.quote(settings.preset), *format_options(settings)]
        )
    keywords = [
        f"{name}={name if name in ('encoder', 'optimizer') else repr(value)}"
        for name, value in (settings.budget | changes).items()
    ]
    return f"bt.Trainer({settings.preset!r}, {', '.join(keywords)}).train()"
