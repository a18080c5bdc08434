"""Starting a new run from a trained agent."""

from typing import Any

from breakout_tf.agents.base import Agent
from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError
from breakout_tf.inference.policy import Policy
from breakout_tf.storage.checkpoint import NETWORK_SETTINGS
from breakout_tf.storage.run_directory import resolve_settings


def resolve_warm_start_settings(
    requested: Settings | str | None, changes: dict[str, Any], policy: Policy
) -> Settings:
    """The agent's own settings, unless another preset is named. The network's must match."""
    if requested in (None, policy.settings.preset):
        requested = policy.settings
    settings = resolve_settings(requested, changes, None)
    for name in NETWORK_SETTINGS:
        expected, actual = getattr(policy.settings, name), getattr(settings, name)
        if expected != actual and settings.has_effect(name):
            raise BreakoutError(
                f"initial_agent has {name}={expected!r}, and its weights do not fit {actual!r}. "
                "Leave out the preset and that setting, to use the agent's own."
            )
    return settings


def load_initial_weights(agent: Agent, policy: Policy) -> None:
    variables = agent.variables()
    for group in ("network", "behavior", "target"):
        for variable, weight in zip(variables.get(group, []), policy.model.weights, strict=False):
            variable.assign(weight)
