"""Agents: each selects actions for a batch of states, and learns from a replay memory."""

from breakout_tf.agents import targets
from breakout_tf.agents.variants import get_agent_class

__all__ = ["get_agent_class", "targets"]
