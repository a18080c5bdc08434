"""Episodes in a window, played by an agent or by a person."""

from contextlib import closing

import numpy as np

from breakout_tf.envs.window import Window
from breakout_tf.inference.evaluation import Protocol, describe_outcome, make_envs, play_episodes
from breakout_tf.inference.policy import Policy

RESULT_SECONDS = 10


def show_agent(policy: Policy, protocol: Protocol) -> str:
    """Show one episode, and return its result."""
    env_class = policy.env_class
    with closing(Window(env_class.SCREEN_SHAPE, 2 * env_class.STEPS_PER_SECOND)) as window:
        for move in play_episodes(policy, protocol, color=True):
            window.show(move.screen, f"Score {move.outcome.scores}. Esc quits.")
            if not window.is_open:
                break
    return describe_outcome(move.outcome)


def play_against_agent(policy: Policy, protocol: Protocol) -> str:
    """Let a person play one episode, and return their score and the agent's."""
    rng = np.random.default_rng(protocol.seed)
    (env,) = make_envs(policy, protocol, 1, rng, color=True, every_frame=True)
    with closing(Window(env.SCREEN_SHAPE, env.STEPS_PER_SECOND * env.FRAMES_PER_STEP)) as window:
        screen, score, action, key = env.screens[0], 0, 0, None
        while window.is_open and not key:
            key = window.show(screen, "Press the left or right arrow to start.")
        while window.is_open:
            if key or "NOOP" in env.ACTIONS:  # The PyGame paddle always moves.
                action = env.ACTIONS.index(key or "NOOP")
            outcome = env.step([action])
            score = outcome.scores[0]
            if outcome.over[0]:
                break
            screen = env.screens[0]
            key = window.show(screen, f"Score {score}. Esc quits.")
        window.show(screen, f"You: {score}. The agent is playing...")
        agent_score = max(move.outcome.scores for move in play_episodes(policy, protocol))
        result = f"You: {score}. The agent: {agent_score}."
        for _ in range(RESULT_SECONDS * window.fps):
            if window.is_open:
                window.show(screen, f"{result} Esc quits.")
    return result
