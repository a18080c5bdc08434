"""Every setting of a run, with its description and its range. The defaults are classic DQN."""

from dataclasses import dataclass, fields
from typing import Any, Self

from breakout_tf.config.fields import Condition, validate_setting
from breakout_tf.config.fields import define_setting as define
from breakout_tf.config.keras_spec import KerasSpec
from breakout_tf.errors import BreakoutError, make_unknown_name_error

BUDGETS = ("steps", "minutes", "episodes")
FRAMES_PER_STATE = 4
MAX_STICKY = 0.9

ATARI = Condition("game='atari'", lambda s: s.game == "atari")
STICKY = Condition("sticky above 0", lambda s: s.sticky)
DIFFERENCES = Condition("differences", lambda s: s.differences)
STOCK_ENCODER = Condition("the stock encoder", lambda s: not s.encoder)
COARSE = Condition("coarse and the stock encoder", lambda s: s.coarse and not s.encoder)
STOCK_OPTIMIZER = Condition("the stock optimizer", lambda s: not s.optimizer)
MULTI_STEP = Condition("n_step above 1", lambda s: s.n_step > 1)
DQN = Condition("a DQN preset", lambda s: s.algorithm == "dqn")
ACTOR_CRITIC = Condition("an actor-critic preset", lambda s: s.algorithm == "actor_critic")
VALUE_LOSS = Condition("a temperature or actor-critic", lambda s: s.is_stochastic)
EPSILON_DECAY = Condition(
    "DQN with epsilon_start different from epsilon_end",
    lambda s: DQN.is_met(s) and s.epsilon_start != s.epsilon_end,
)
NOT_PRIORITIZED = Condition("prioritized=False", lambda s: not s.prioritized)
UNPRIORITIZED_DQN = Condition(
    "DQN without prioritized", lambda s: DQN.is_met(s) and not s.prioritized
)
PRIORITIES = Condition(
    "DQN with prioritized or a window_size",
    lambda s: DQN.is_met(s) and (s.prioritized or s.window_size),
)


# fmt: off
@dataclass(frozen=True)
class RunSettings:
    preset: str = define("classic", "The preset that these settings started from.", str)
    seed: int = define(0, "Seeds the weights, the environments and sampling.", int, 0, 2**31 - 1)
    steps: int | None = define(1_000_000, "Budget in steps, over all environments.", int, 1)
    minutes: float | None = define(None, "Budget in minutes of training.", float, 1e-3)
    episodes: int | None = define(None, "Budget in episodes.", int, 1)
    checkpoint_seconds: float = define(30.0, "Seconds between checkpoints.", float, 0.01, 55)
    play_temperature: float = define(0.0, "Temperature after training; 0 is greedy.", float, 0, 10)


@dataclass(frozen=True)
class EnvSettings:
    game: str = define("atari", "Which Breakout to play.", ("atari", "pygame"))
    simulator: bool = define(False, "Train on the simulator, not the emulator.", bool, needs=ATARI)
    parallel_games: int = define(8, "Environments that step together.", int, 1, 1024)
    sticky: float = define(
        0.0, "Probability that a frame repeats the last action.", float, 0, MAX_STICKY)
    sticky_fraction: float = define(
        1.0, "Fraction of the environments with sticky actions.", float, 0, 1, needs=STICKY)
    coarse: bool = define(False, "Downsample frames once more, to a quarter of the pixels.", bool)


@dataclass(frozen=True)
class NetworkSettings:
    center_paddle: bool = define(False, "Roll each state so that the paddle is central.", bool)
    input_frames: int = define(4, "How many of a state's newest frames are input.", int, 1, 4)
    differences: bool = define(False, "Input the newest frame and frame differences.", bool)
    difference_gain: float = define(
        4.0, "Scale of the differences, relative to the frame.", float, 1, 1024, needs=DIFFERENCES)
    encoder: KerasSpec | None = define(  # noqa: RUF009
        None, "Your Keras layer from normalized states to features.", "Layer")
    patches: bool = define(
        False, "Use convolutions whose windows do not overlap.", bool, needs=COARSE)
    middle_filters: int = define(
        32, "Filters in the second convolution.", int, 1, 256, needs=STOCK_ENCODER)
    layer_norm: bool = define(
        False, "Normalize the dense layer before its ReLU.", bool, needs=STOCK_ENCODER)
    bfloat16: bool = define(
        True, "Compute in bfloat16 where the CPU is faster at it.", bool, needs=STOCK_ENCODER)


@dataclass(frozen=True)
class LearningSettings:
    algorithm: str = define("dqn", "The learning algorithm.", ("dqn", "actor_critic"))
    variant: str = define("", "The name of your agent class, from `@bt.variant`.", str)
    gamma: float = define(0.99, "Discount factor.", float, 0, 1)
    n_step: int = define(1, "Rewards in one return; actor-critic's rollout length.", int, 1, 512)
    trace_decay: float = define(
        1.0, "The lambda of lambda-returns and GAE.", float, 0, 1, needs=MULTI_STEP)
    value_weight: float = define(0.5, "Weight of the value loss.", float, 0, 100, needs=VALUE_LOSS)
    batch_size: int = define(32, "Transitions in one update.", int, 1, 16_384)
    mirror: bool = define(False, "Flip half of each batch horizontally.", bool)
    async_updates: bool = define(
        False, "Update in a second thread while a copy acts.", bool, needs=NOT_PRIORITIZED)
    optimizer: KerasSpec | None = define(None, "Your Keras optimizer.", "Optimizer")  # noqa: RUF009
    learning_rate: float = define(
        2.5e-4, "The learning rate before it decays.", float, 1e-9, 1, needs=STOCK_OPTIMIZER)
    decay_fraction: float = define(
        0.4, "Final fraction of the run, in which it decays.", float, 0, 1, needs=STOCK_OPTIMIZER)
    muon: bool = define(
        True, "Update convolution kernels with Muon, not Adam.", bool, needs=STOCK_OPTIMIZER)


@dataclass(frozen=True)
class DQNSettings:
    memory_size: int = define(100_000, "Transitions in the replay memory.", int, 1, needs=DQN)
    warmup: int = define(50_000, "Steps stored before learning starts.", int, needs=DQN)
    update_every: int = define(8, "Steps per update.", int, 1, needs=DQN)
    target_period: int = define(
        5_000, "Steps between target network updates; 0 for no target network.", int, needs=DQN)
    epsilon_start: float = define(1.0, "Initial exploration rate.", float, 0, 1, needs=DQN)
    epsilon_end: float = define(0.1, "Final exploration rate.", float, 0, 1, needs=DQN)
    explore_fraction: float = define(
        0.6, "Fraction of the run in which epsilon decays.", float, 0, 1, needs=EPSILON_DECAY)
    temperature: float = define(0.0, "Above 0, learn soft Q-values.", float, 0, 10, needs=DQN)
    life_penalty: float = define(0.0, "Negative reward for a lost life.", float, 0, 100, needs=DQN)
    double: bool = define(False, "The online network selects the next action.", bool, needs=DQN)
    dueling: bool = define(False, "Split Q into a state value and advantages.", bool, needs=DQN)
    prioritized: bool = define(False, "Sample by each transition's last TD error.", bool, needs=DQN)
    window_size: int = define(
        0, "Above 0, sample this many newest transitions by TD error.", int, 0, 65_536,
        needs=UNPRIORITIZED_DQN)
    priority_alpha: float = define(0.6, "Priority exponent.", float, 0, 1, needs=PRIORITIES)
    priority_beta: float = define(
        0.4, "Importance exponent; `prioritized` raises it to 1.", float, 0, 1, needs=PRIORITIES)


@dataclass(frozen=True)
class ActorCriticSettings:
    epochs: int = define(1, "Passes over each rollout.", int, 1, 32, needs=ACTOR_CRITIC)
    clip_range: float = define(0.0, "PPO's clip; 0 for none.", float, 0, 1, needs=ACTOR_CRITIC)
    entropy_weight: float = define(
        0.01, "Weight of the entropy bonus.", float, 0, 1, needs=ACTOR_CRITIC)
# fmt: on


@dataclass(frozen=True)
class Settings(
    ActorCriticSettings, DQNSettings, LearningSettings, NetworkSettings, EnvSettings, RunSettings
):
    """Create one with `preset`, and a modified copy with `replace`."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is not None or setting.name not in BUDGETS:
                object.__setattr__(self, setting.name, validate_setting(setting, value))
        if len(self.budget) != 1:
            raise BreakoutError("Give exactly one budget: steps, minutes or episodes.")
        if self.algorithm == "dqn":
            self._validate_dqn()
        elif self.batch_size > (rollout_size := self.n_step * self.parallel_games):
            raise BreakoutError(
                f"batch_size ({self.batch_size:,}) is larger than a rollout of n_step x "
                f"parallel_games ({rollout_size:,}). Lower batch_size."
            )

    def _validate_dqn(self) -> None:
        if self.warmup > self.memory_size:
            raise BreakoutError(
                f"warmup ({self.warmup:,}) is larger than memory_size ({self.memory_size:,}). "
                "Lower warmup or raise memory_size."
            )
        if self.memory_size < self.min_memory_size:
            raise BreakoutError(
                f"memory_size must be at least {self.min_memory_size:,}, to hold a state and "
                "n_step more steps of each of the parallel_games."
            )
        if self.trace_decay < 1 and self.target_period:
            raise BreakoutError(
                "trace_decay needs a value for every step of a return, and a target network "
                "evaluates only the last. Set trace_decay=1 or target_period=0."
            )
        if self.double and not self.target_period:
            raise BreakoutError(
                "double needs a target network. Set target_period above 0, or start from the "
                "double preset."
            )
        if self.double and self.temperature:
            raise BreakoutError(
                "double corrects the bias of a maximum, and soft Q-learning takes none. Set "
                "temperature=0, or start from the double preset."
            )
        if self.temperature and not self.dueling:
            raise BreakoutError(
                "temperature needs dueling, because soft Q-learning has separate losses for the "
                "value and the advantages. Set dueling, or temperature=0."
            )

    @property
    def budget(self) -> dict[str, float]:
        return {name: value for name in BUDGETS if (value := getattr(self, name)) is not None}

    @property
    def min_memory_size(self) -> int:
        """The transitions that one return per environment spans, with its first state's frames."""
        return (self.n_step + FRAMES_PER_STATE) * self.parallel_games

    @property
    def is_stochastic(self) -> bool:
        """Whether the network defines a probability for each action."""
        return self.algorithm == "actor_critic" or self.temperature > 0

    def has_effect(self, name: str) -> bool:
        condition = _CONDITIONS[name]
        return condition is None or bool(condition.is_met(self))

    def is_enabled(self, name: str) -> bool:
        return bool(getattr(self, name)) and self.has_effect(name)

    def compute_progress(self, steps: int, seconds: float, episode_count: int) -> float:
        """The fraction of the budget that is spent."""
        ((unit, limit),) = self.budget.items()
        spent = {"steps": steps, "minutes": seconds / 60, "episodes": episode_count}
        return min(1.0, spent[unit] / limit)

    def replace(self, **changes: Any) -> Self:
        """A copy with `changes`. A new budget replaces the old one, whatever its unit."""
        values = dict(vars(self))
        if unknown_names := changes.keys() - values.keys():
            raise make_unknown_name_error("setting", min(unknown_names), values)
        if any(changes.get(name) is not None for name in BUDGETS):
            values |= dict.fromkeys(BUDGETS)
        settings = type(self)(**values | changes)
        for name in changes:
            value, condition = getattr(settings, name), _CONDITIONS[name]
            is_change = value not in (getattr(self, name), getattr(Settings, name))
            # A variant may read any setting.
            if condition and is_change and not (settings.has_effect(name) or settings.variant):
                raise BreakoutError(
                    f"{name}={value!r} would have no effect: it needs {condition.description}. "
                    "Leave it out."
                )
        return settings


_CONDITIONS: dict[str, Condition | None] = {f.name: f.metadata["needs"] for f in fields(Settings)}
