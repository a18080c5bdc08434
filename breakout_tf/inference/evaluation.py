"""Whole episodes on the real game, under one protocol: unclipped scores and a time limit."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from breakout_tf.agents.targets import sample_actions
from breakout_tf.config.settings import MAX_STICKY
from breakout_tf.envs import Outcome, VectorEnv, make_games
from breakout_tf.errors import BreakoutError, translate_interrupt, validate_number
from breakout_tf.inference.loading import AgentLike, load_policy
from breakout_tf.inference.policy import Policy

DEFAULT_EPSILON = 0.001  # A rare random action can end a loop.
MAX_CONCURRENT_EPISODES = 32  # Each emulator has its own thread.
PERFECT_SCORE_FLAGS: dict[str, Any] = {"terminal": True, "over": True, "truncated": False}

tqdm.monitor_interval = 0  # Otherwise tqdm leaves a thread running.


@dataclass(frozen=True)
class Protocol:
    """Every rule that a score depends on."""

    seed: int
    sticky: float
    epsilon: float
    temperature: float
    max_steps: int
    fire_steps: int  # FIRE replaces this many actions at the start of each life.


@dataclass(frozen=True)
class Evaluation(Protocol):
    scores: list[int]
    truncated: int  # Episodes that reached max_steps.
    steps: int
    action_frequencies: dict[str, float]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def median(self) -> float:
        return float(np.median(self.scores))

    @property
    def games(self) -> int:
        return len(self.scores)

    @property
    def sample(self) -> bool:
        return self.temperature > 0

    def to_dict(self) -> dict[str, Any]:
        summary = {name: getattr(self, name) for name in ("mean", "median", "games", "sample")}
        return summary | vars(self)

    def __repr__(self) -> str:
        sampling = f"; sampled actions at temperature {self.temperature:g}" if self.sample else ""
        truncated = f" {self.truncated} cut short by the time limit." if self.truncated else ""
        actions = ", ".join(f"{name} {f:.0%}" for name, f in self.action_frequencies.items())
        return (
            f"Mean score {self.mean:.1f} over {self.games} whole games (median {self.median:g}, "
            f"from {min(self.scores)} to {max(self.scores)}; sticky actions {self.sticky:g}; "
            f"epsilon {self.epsilon:g}{sampling}).{truncated} Actions: {actions}."
        )


class Move(NamedTuple):
    """One step of one episode."""

    episode: int
    screen: np.ndarray  # Empty without color=True.
    state: np.ndarray
    action_values: np.ndarray
    action: int
    outcome: Outcome


def make_protocol(
    policy: Policy,
    seed: int = 0,
    sticky: float = 0.0,
    epsilon: float = DEFAULT_EPSILON,
    max_steps: int | None = None,
    sample: bool = False,
) -> Protocol:
    return Protocol(
        seed=validate_number("seed", seed, int, 0, 2**31),
        sticky=validate_number("sticky", sticky, float, 0, MAX_STICKY),
        epsilon=validate_number("epsilon", epsilon, float, 0, 1),
        temperature=policy.training_temperature if sample else policy.settings.play_temperature,
        max_steps=policy.env_class.validate_max_steps(max_steps),
        fire_steps=policy.env_class.SERVE_STEPS,
    )


def make_envs(
    policy: Policy, protocol: Protocol, count: int, rng: np.random.Generator, **options: Any
) -> list[VectorEnv]:
    """Batches of one, never simulated. Two players with equal generators get the same serves."""
    settings = policy.settings
    options |= {
        "coarse": settings.coarse,
        "sticky": protocol.sticky,
        "max_steps": protocol.max_steps,
    }
    seeds = [int(rng.integers(2**31)) for _ in range(count)]
    with ThreadPoolExecutor() as pool:  # One emulator is seeded while the next is constructed.
        return list(pool.map(lambda seed: make_games(settings.game, 1, seed, **options), seeds))


def play_episodes(
    policy: Policy, protocol: Protocol, episode_count: int = 1, color: bool = False
) -> Iterator[Move]:
    """Every step of `episode_count` episodes. One ends at the perfect score, too."""
    rng = np.random.default_rng(protocol.seed)
    pending = list(range(episode_count))
    # Batches of one, so that a finished episode drops out. Resetting would favor short episodes.
    running: dict[int, VectorEnv] = {}
    while pending or running:
        if free_count := min(len(pending), MAX_CONCURRENT_EPISODES - len(running)):
            for env in make_envs(policy, protocol, free_count, rng, color=color):
                running[pending.pop(0)] = env
        states = np.concatenate([env.states for env in running.values()])
        values = policy.values(states)
        if np.isnan(values).any():
            raise BreakoutError("The agent's action values are NaN, so it has no action to take.")
        policy_actions = sample_actions(values, protocol.temperature, rng)
        random_actions = rng.integers(values.shape[1], size=len(values))
        actions = np.where(
            rng.random(len(values)) < protocol.epsilon, random_actions, policy_actions
        )
        for env, action in zip(running.values(), actions, strict=True):
            env.send([action])
        for row, (episode, env) in enumerate(list(running.items())):
            screen = env.screens[0] if color else np.empty(0)
            outcome = Outcome(*(column.item() for column in env.receive()))
            if outcome.scores == env.PERFECT_SCORE:
                outcome = outcome._replace(**PERFECT_SCORE_FLAGS)
            if outcome.over:
                del running[episode]
            yield Move(episode, screen, states[row], values[row], int(actions[row]), outcome)


def describe_outcome(outcome: Outcome) -> str:
    """The result of an episode, given its last step."""
    suffix = "" if outcome.over and not outcome.truncated else ", when the game was cut short"
    return f"Score {outcome.scores} after {outcome.lengths:,} steps{suffix}."


@translate_interrupt("Stopped before the evaluation was complete.")
def evaluate(
    agent: AgentLike = "fast",
    games: int = 30,
    *,
    sticky: float = 0.0,
    seed: int = 0,
    epsilon: float = DEFAULT_EPSILON,
    max_steps: int | None = None,
    game: str | None = None,
    sample: bool = False,
    show: bool = True,
) -> Evaluation:
    """Score an agent over `games` whole episodes. With `epsilon=1` it plays at random.

    `sample` uses the temperature of training, and `show` a progress bar after two seconds.
    """
    games = validate_number("games", games, int, 1, 100_000)
    policy = load_policy(agent)
    policy.validate_game(game)
    protocol = make_protocol(policy, seed, sticky, epsilon, max_steps, sample)
    action_names = policy.env_class.ACTIONS
    action_counts, outcomes = [0] * len(action_names), {}
    with tqdm(
        total=games, unit="game", delay=2, miniters=0, mininterval=1, leave=False, disable=not show
    ) as bar:
        for step, move in enumerate(play_episodes(policy, protocol, games), 1):
            action_counts[move.action] += 1
            if move.outcome.over:
                outcomes[move.episode] = move.outcome
            if move.outcome.over or step % 500 == 0:
                bar.set_postfix_str(f"{step:,} steps", refresh=False)
                bar.update(int(move.outcome.over))
    steps = sum(action_counts)
    return Evaluation(
        **vars(protocol),
        scores=[int(outcomes[episode].scores) for episode in sorted(outcomes)],
        truncated=sum(bool(outcome.truncated) for outcome in outcomes.values()),
        steps=steps,
        action_frequencies={n: c / steps for n, c in zip(action_names, action_counts, strict=True)},
    )
