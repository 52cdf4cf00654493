"""The `sagafit` command. It imports numba and scikit-learn only once there is work for them."""

import argparse
import importlib
import io
import math
import sys

NOT_CERTIFIED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal has mathematical symbols
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = importlib.import_module(f"sagafit.cli.{options.command}")
        return 0 if command.run(options) else NOT_CERTIFIED
    except (ValueError, OSError, MemoryError) as error:
        print(f"sagafit: error: {str(error).splitlines()[0]}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sagafit", description="Linear models, with a proof of accuracy."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    fit = commands.add_parser(
        "fit",
        help="fit a model to a LIBSVM file",
        description="Minimise mean loss + l1*|w|_1 + l2/2*|w|^2, with an unpenalised intercept.",
        epilog="Exit codes: 0 certified, 1 not certified, 2 bad input.",
    )
    fit.add_argument("file", metavar="FILE", help="in LIBSVM format; may end in .gz or .bz2")
    fit.add_argument(
        "--loss",
        choices=["logistic", "multinomial", "squared", "poisson"],
        help="default: logistic for a target with two values, else squared",
    )
    fit.add_argument("--l1", type=_size, default=0.0, help="default: 0")
    fit.add_argument("--l2", type=_size, help="default: 1/rows")
    fit.add_argument("--tol", type=_size, default=1e-6, help="the relative gap; default: 1e-6")
    fit.add_argument("--threads", type=int, help="default: all cores")
    fit.add_argument("--json", action="store_true", help="print the report as JSON")

    replay = commands.add_parser(
        "replay",
        help="print each step of a run on quadratics, in exact fractions",
        epilog="Exit codes: 0 done, 1 illegal read, wrong constant or tol not met, 2 bad input.",
    )
    replay.add_argument("file", metavar="FILE", help="a JSON description, or - for standard input")
    replay.add_argument(
        "--overwrite",
        action="store_true",
        help="also show what overwriting the current point would have done",
    )
    replay.add_argument(
        "--stale-stop",
        action="store_true",
        help="also show where trusting a stale gradient would have stopped",
    )
    replay.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser


def _size(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number of at least 0")
