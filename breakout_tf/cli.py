"""The breakout-tf command. Each subcommand imports what it needs, so that --help is fast."""

import argparse
import json
import re
import shlex
import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import fields
from typing import Any, NoReturn

import breakout_tf as bt
from breakout_tf.config.presets import PRESETS, PYTHON_ONLY_SETTINGS, describe_settings
from breakout_tf.config.settings import Settings
from breakout_tf.errors import BreakoutError, make_unknown_name_error

SETTING_FIELDS = [f for f in fields(Settings) if f.name not in ("preset", *PYTHON_ONLY_SETTINGS)]
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
PRESET_HELP = f"one of {', '.join(PRESETS)}"
AGENT_HELP = "a run directory, an export's directory, or a shipped agent: fast, classic or pygame"


def run_train(args: argparse.Namespace) -> None:
    from breakout_tf.storage.atomic_write import resolve_path
    from breakout_tf.storage.run_directory import resolve_settings

    changes = _get_setting_changes(args)
    run = args.run or f"runs/{args.preset or 'fast'}-seed{changes.get('seed', 0)}"
    if not args.initial_agent:  # Report a wrong setting before TensorFlow's slow import.
        resolve_settings(args.preset, changes, resolve_path(run))
    callbacks = _make_callbacks(args)
    with bt.Trainer(args.preset, run, initial_agent=args.initial_agent, **changes) as trainer:
        name = describe_settings(trainer.settings)
        if trainer.progress >= 1:
            print(
                f"{run} ({name}) has spent its budget, at step {trainer.steps:,}. "
                "Give a larger --steps or --minutes to extend it."
            )
            return
        start = f"Resuming at step {trainer.steps:,}" if trainer.steps else "Starting"
        print(f"{start}: {name}, in {run}. Ctrl-C stops and saves.", flush=True)
        trainer.train(callbacks=callbacks)
    for evaluation in trainer.evaluations:
        print(f"Evaluation at step {evaluation['step']:,}: {evaluation['mean']:.1f}")
    print(f"Trained for {trainer.steps:,} steps in {trainer.seconds:.0f} s.")
    print(f"Next: breakout-tf evaluate {shlex.quote(run)}")


def run_evaluate(args: argparse.Namespace) -> None:
    options = _get_play_options(args) | ({} if args.epsilon is None else {"epsilon": args.epsilon})
    result = bt.evaluate(args.agent, args.games, game=args.game, **options)
    print(json.dumps(result.to_dict()) if args.json else result)


def run_play(args: argparse.Namespace) -> None:
    if args.human and args.video:
        raise BreakoutError("--human needs the window. Give --human or --video, not both.")

    from breakout_tf.inference.evaluation import make_protocol
    from breakout_tf.visualization import playing

    policy = bt.load_policy(args.agent or ("pygame" if args.game == "pygame" else "fast"))
    policy.validate_game(args.game)
    if args.video:
        video = bt.watch(policy, args.video, overwrite=args.overwrite, **_get_play_options(args))
        print(video.caption, "Wrote", args.video)
    else:
        play = playing.play_against_agent if args.human else playing.show_agent
        print(play(policy, make_protocol(policy, **_get_play_options(args))))


def run_export(args: argparse.Namespace) -> None:
    policy = bt.load_policy(args.agent, play_temperature=args.play_temperature)
    print("Exported to", policy.export(args.directory))


def run_sweep(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in ("scheduler", "workers", "initial_agent")}
    options |= _get_setting_changes(args)
    out = bt.sweep(args.presets, args.seeds, args.out, callbacks=_make_callbacks(args), **options)
    print(f"The runs are in {out}.")
    print(bt.compare(out))


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BreakoutError(f"{message}. See {self.prog} --help.")


def make_parser() -> Parser:
    parser = Parser(prog="breakout-tf", description="Train, score and watch Breakout agents.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, function: Callable, summary: str) -> Callable:
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        subparser.set_defaults(function=function, parser=subparser)
        return subparser.add_argument

    add = add_command("train", run_train, "Train an agent, or resume a run.")
    add("preset", nargs="?", help=f"{PRESET_HELP} (default: the run's own, or fast)")
    add("--run", metavar="DIR", help="the run directory (default: runs/PRESET-seedSEED)")
    _add_training_options(add)

    add = add_command("evaluate", run_evaluate, "Score an agent over whole games.")
    add("agent", nargs="?", default="fast", help=AGENT_HELP)
    add("--games", type=_parse_number, default=30)
    add("--epsilon", type=_parse_number, help="probability of a random action (default: 0.001)")
    add("--json", action="store_true", help="print one JSON object, with the protocol")
    _add_play_options(add)

    add = add_command("play", run_play, "Watch an agent, or play against it.")
    add("agent", nargs="?", help=AGENT_HELP)
    add("--video", metavar="FILE", help="write an .mp4 or a .gif, and open no window")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--human", action="store_true", help="play the agent's game with the arrow keys")
    _add_play_options(add)

    add = add_command("export", run_export, "Write a SavedModel that needs only TensorFlow.")
    add("agent", help=AGENT_HELP)
    add("directory", metavar="DIR")
    add("--play-temperature", type=_parse_number, metavar="T", help="sample at T; 0 is greedy")

    add = add_command("sweep", run_sweep, "Train presets over several seeds, and compare them.")
    add("presets", nargs="+", metavar="PRESET", help=PRESET_HELP)
    add("--seeds", type=_parse_number, default=3, help="how many, counting from 0 (default: 3)")
    add("--out", metavar="DIR", default="runs/sweep", help="(default: runs/sweep)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--workers", type=_parse_number, help="concurrent runs (default: by cores and memory)")
    _add_training_options(add)
    return parser


def main(argv: list[str] | None = None) -> int:
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args, unknown_args = make_parser().parse_known_args(argv)
        if unknown_args:
            options = re.findall(r"--[a-z-]+", args.parser.format_usage()) or ["--help"]
            raise make_unknown_name_error("option", unknown_args[0].partition("=")[0], options)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            args.function(args)
    except BreakoutError as error:
        print(f"breakout-tf: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Stopped.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _add_training_options(add: Callable) -> None:
    add("--initial-agent", metavar="AGENT", help="start a new run from this agent")
    add("--evaluate-every", type=_parse_number, metavar="N", help="evaluate every N steps")
    add("--evaluate-games", type=_parse_number, metavar="N", help="games each time (default: 10)")
    add("--best-export", metavar="DIR", help="export the best evaluated agent here")
    add("--tensorboard", metavar="DIR", help="write TensorBoard logs here")
    for setting in SETTING_FIELDS:
        kind = setting.metadata["kind"]
        options: dict[str, Any] = {"type": _parse_number, "metavar": "N"}
        if kind is bool:
            options = {"type": _parse_boolean, "nargs": "?", "const": True, "metavar": "true|false"}
        elif isinstance(kind, tuple):
            options = {"metavar": "|".join(kind)}
        add("--" + setting.name.replace("_", "-"), help=setting.metadata["description"], **options)


def _add_play_options(add: Callable) -> None:
    add("--seed", type=_parse_number, default=0)
    add("--sticky", type=_parse_number, default=0.0, help="probability of a repeated action")
    add("--sample", action="store_true", help="sample actions at the temperature of training")
    add("--max-steps", type=_parse_number, help="truncate a game after this many steps")
    add("--game", metavar="atari|pygame", help="refuse an agent for the other game")


def _get_setting_changes(args: argparse.Namespace) -> dict[str, Any]:
    return _drop_none({setting.name: getattr(args, setting.name) for setting in SETTING_FIELDS})


def _get_play_options(args: argparse.Namespace) -> dict[str, Any]:
    return _drop_none(
        {name: getattr(args, name) for name in ("seed", "sticky", "sample", "max_steps")}
    )


def _make_callbacks(args: argparse.Namespace) -> list:
    options = {
        "period_steps": args.evaluate_every,
        "games": args.evaluate_games,
        "best_export_directory": args.best_export,
    }
    callbacks: list = [bt.callbacks.Evaluate(**options)] if (options := _drop_none(options)) else []
    return callbacks + ([bt.callbacks.TensorBoard(args.tensorboard)] if args.tensorboard else [])


def _drop_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parse_number(text: str) -> int | float:
    try:
        value = float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 50000 or 0.5") from None
    return int(value) if value.is_integer() else value


def _parse_boolean(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return BOOLEANS[text.lower()]
