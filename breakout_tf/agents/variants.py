"""The registry of agent classes: the two algorithms, and users' subclasses of them."""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType

from breakout_tf.agents.actor_critic import ActorCritic
from breakout_tf.agents.base import Agent
from breakout_tf.agents.dqn import DQN
from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError

ALGORITHMS: dict[str, type[Agent]] = {"dqn": DQN, "actor_critic": ActorCritic}
VARIANTS: dict[str, type[Agent]] = {}


def variant[AgentClass: type[Agent]](agent_class: AgentClass) -> AgentClass:
    """Register a subclass of `DQN` or `ActorCritic`, for the setting `variant="ItsName"`."""
    VARIANTS[agent_class.__name__] = agent_class
    return agent_class


def get_agent_class(settings: Settings) -> type[Agent]:
    algorithm = ALGORITHMS[settings.algorithm]
    if not settings.variant:
        return algorithm
    if settings.variant not in VARIANTS:
        raise BreakoutError(
            f"The variant {settings.variant!r} is not defined here. "
            "Run the code that defines its class, under @bt.variant, first."
        )
    if not issubclass(VARIANTS[settings.variant], algorithm):
        raise BreakoutError(
            f"The variant {settings.variant!r} must subclass {algorithm.__name__} to run with "
            f"the {settings.preset} preset."
        )
    return VARIANTS[settings.variant]


def compute_code_digest(agent_class: type[Agent]) -> str:
    """A hash of a variant's code and of the constants and functions that it refers to.

    It reads bytecode, because a class from a notebook or a pickle has no source file.
    """
    parts = []
    for base in agent_class.__mro__:
        if not base.__module__.startswith(("breakout_tf.", "abc", "builtins")):
            for name, member in sorted(vars(base).items()):
                if callable(member) or not name.startswith("__"):
                    parts += [name, *_describe_code(member, base.__module__, set())]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _describe_code(value: object, module: str, visited: set[object]) -> Iterator[object]:
    children: list = []
    if isinstance(value, bool | int | float | str):
        yield value
    elif isinstance(value, tuple):
        children = list(value)
    elif isinstance(value, property):
        children = [value.fget]
    elif isinstance(value, staticmethod | classmethod):
        children = [value.__func__]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        children = list(value.co_consts)
    elif isinstance(value, FunctionType) and value.__module__ == module and value not in visited:
        visited.add(value)
        referenced = [value.__globals__.get(name) for name in value.__code__.co_names]
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        children = [value.__code__, value.__defaults__, *referenced, *enclosed]
    for child in children:
        yield from _describe_code(child, module, visited)
