"""The commands and their options."""

import argparse
import codecs
import math
import re
from collections.abc import Callable
from typing import Any

CLASSIFYING = (
    *("logistic", "multinomial", "probit", "cloglog", "hinge", "squared-hinge", "modified-huber"),
)
LOG_LINKED = ("poisson", "negative-binomial", "gamma", "tweedie")
LOSSES = (
    *(*CLASSIFYING, "squared", "huber", "scaled-huber", "quantile", "epsilon-insensitive"),
    *(*LOG_LINKED, "binomial", "cox"),
)

_LOSS: Any = {"choices": LOSSES, "type": lambda name: name.replace("_", "-"), "metavar": "NAME"}
_DATA = (
    "CSV, TSV, Excel, JSON Lines, Parquet, Arrow or LIBSVM, compressed or not; a folder of parts; "
    "or - for standard input"
)
_MODEL = "a model file, or - for standard input"
_CERTIFIED = "Exit codes: 0 certified, 1 not certified, 2 bad input."
_DONE = "Exit codes: 0 done, 2 bad input."


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("sagafit", description="Linear models, with a proof of accuracy.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add, summary, epilog in [
        ("fit", _fit, "fit a model to a file", _CERTIFIED),
        ("predict", _predict, "apply a model to a file", _DONE),
        ("certify", _certify, "bound how far a model is from the optimum on its data", _CERTIFIED),
        ("summary", _summary, "print a model's coefficients, with errors and tests", _DONE),
        ("compile", _compile, "fill the kernel cache ahead of time", _DONE),
        (
            "replay",
            _replay,
            "print each step of a run on quadratics, in exact fractions",
            "Exit codes: 0 done, 1 illegal read, wrong constant or tol not met, 2 bad input.",
        ),
    ]:
        command = commands.add_parser(name, help=summary, epilog=epilog)
        add(command)
        command.add_argument("--json", action="store_true", help="print the report as JSON")
    return top


def _fit(command: argparse.ArgumentParser) -> None:
    command.description = (
        "Minimise mean loss + l1*|w|_1 + l2/2*|w|^2, with an unpenalised intercept. "
        "A COLUMN is a name, or a number from 1."
    )
    command.add_argument("files", metavar="FILE", nargs="+", help=_DATA)
    command.add_argument("-o", "--output", metavar="MODEL", help="save the model here")
    command.add_argument("--validation", metavar="FILE", help="also score the model on this file")
    command.add_argument("--plot", metavar="IMAGE", help="draw the convergence, and any CV curve")

    add = command.add_argument_group("columns").add_argument
    add("--target", metavar="COLUMN", help="what to predict; leave it out for LIBSVM")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--offset", metavar="COLUMN", help="added to the linear prediction")
    add("--exposure", metavar="COLUMN", help="its logarithm is added to the linear prediction")
    add("--event", metavar="COLUMN", help="for cox, whose target is a time: 1, or 0 if censored")
    add("--start", metavar="COLUMN", help="for cox: the time after which the row is at risk")
    add("--strata", metavar="COLUMN", help="for cox: each label has its own baseline hazard")
    several: dict[str, Any] = {"metavar": "COLUMN,...", "action": "append", "default": []}
    add("--drop", **several, help="leave these out")
    add("--categorical", **several, help="read these as categories")
    add("--numeric", **several, help="read these as numbers or dates, though they look like codes")
    add(
        "--letter-case",
        choices=["ignore", "keep"],
        type=str.lower,
        help="in labels and levels; default: ignore it in labels and words, and ask about codes",
    )

    add = command.add_argument_group("model").add_argument
    add("--formula", metavar="TERMS", help="such as 'claims ~ C(area) + bs(age, df=5)'")
    add(
        "--reference",
        metavar="COLUMN=LEVEL",
        action="append",
        default=[],
        help="the level that the others are compared with",
    )
    add(
        "--loss",
        **_LOSS,
        help=f"{', '.join(LOSSES)}; default: logistic for text or two values, else squared",
    )
    add("--power", type=_size, help="of the tweedie loss; default: 1.5")
    add("--delta", type=_size, help="where the huber loss turns linear; default: 1")
    add("--quantile", type=_size, help="of the quantile loss; default: 0.5")
    add("--epsilon", type=_size, help="of epsilon-insensitive (default: 0) or scaled-huber (1.35)")
    add("--theta", type=_size, help="of the negative-binomial loss; default: estimate it")
    add("--ties", choices=["efron", "breslow"], help="of the cox loss; default: efron")
    add("--l1", type=_size, default=0.0, help="default: 0")
    add("--l2", type=_size, help="default: 1/rows")
    each: dict[str, Any] = {"action": "append", "default": []}
    add(
        "--monotone",
        metavar="COLUMN=SIGN",
        **each,
        help="1 if its effect must rise, -1 if it must fall, with words in alphabetical order; "
        "or its levels from the lowest effect to the highest, as size=S,M,L",
    )
    add(
        "--smooth",
        metavar="COLUMN=ORDER",
        **each,
        help="make --l2 penalise the differences of this order between its levels",
    )
    add(
        "--l2-matrix",
        metavar="COLUMN=CSV",
        **each,
        help="make --l2 penalise w'Qw for its coefficients w, where the file holds Q",
    )
    add(
        "--standardize",
        "--standardise",
        action="store_true",
        help="penalise as if each column had variance 1",
    )
    add(
        "--cv",
        metavar="FOLDS",
        type=_count(2),
        nargs="?",
        const=5,
        help="scale the penalty by cross-validation; 5 folds if none are given",
    )
    add("--relax", action="store_true", help="with --cv, also refit the columns that --l1 chose")
    add = _solving(command)
    add("--checkpoint", metavar="FILE", help="save progress here, and resume from it if it exists")
    _reading(command)


def _predict(command: argparse.ArgumentParser) -> None:
    command.description = "Write a CSV header, then a label or a mean for each row, in order."
    _model_and_data(command)
    add = command.add_argument
    add("-o", "--output", metavar="CSV", default="-", help="default: standard output")
    add("--probabilities", action="store_true", help="add each class's probability")
    add("--id", metavar="COLUMN", help="copy this column to the output")
    _resources(add)
    _reading(command)


def _certify(command: argparse.ArgumentParser) -> None:
    command.description = "Recompute the objective and the duality gap from a model and its data."
    _model_and_data(command)
    _solving(command, tol=None)
    _reading(command)


def _summary(command: argparse.ArgumentParser) -> None:
    command.description = (
        "Print what a model file holds. With the data of the fit, add intervals, likelihood "
        "figures and robust errors. P-values need a fit with --l2 0."
    )
    _model_and_data(command, files="*")
    command.add_argument("--rows", type=_count(0), help="print only the largest; default: all")
    add = command.add_argument_group("with the data").add_argument
    each: dict[str, Any] = {"action": "append", "default": []}
    add("--cov-type", choices=["nonrobust", "HC0", "HC1", "HC3"], help="default: nonrobust")
    add("--cluster", metavar="COLUMN", **each, help="cluster the errors; twice for two ways")
    add("--level", type=_size, help="the confidence of the intervals; default: 0.95")
    add("--term", metavar="NAME", **each, help="report only such terms, as beside fixed effects")
    add("--weight-type", choices=["variance", "frequency"], help="default: variance")
    add("--ratios", action="store_true", help="print odds, rate or hazard ratios")
    _resources(add)
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers read the parts")
    _reading(command)


def _compile(command: argparse.ArgumentParser) -> None:
    command.description = (
        "Compile the kernels of the usual fits now, so that a container or a worker starts at "
        "once. NUMBA_CACHE_DIR chooses where they are kept."
    )
    command.add_argument("--loss", **_LOSS, action="append", help="only this one; may be repeated")


def _replay(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="a JSON description, or - for standard input")
    add(
        "--overwrite",
        action="store_true",
        help="also show what overwriting the current point would have done",
    )
    add(
        "--stale-stop",
        action="store_true",
        help="also show where trusting a stale gradient would have stopped",
    )


def _model_and_data(command: argparse.ArgumentParser, files: str = "+") -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    command.add_argument("files", metavar="FILE", nargs=files, help=_DATA)
    command.add_argument("--target", metavar="COLUMN", help="default: the one that fit was given")


def _solving(command: argparse.ArgumentParser, tol: float | None = 1e-6) -> Callable[..., Any]:
    add = command.add_argument_group("solving").add_argument
    default = "1e-6" if tol else "that of the fit"
    add("--tol", type=_size, default=tol, help=f"the relative gap; default: {default}")
    _resources(add)
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers read the parts")
    return add


def _resources(add: Callable[..., Any]) -> None:
    add("--threads", type=_count(-1024, 1024, but=0), help="default: all cores")
    add("--memory", metavar="SIZE", type=_bytes, help="a cap, such as 2GB; default: what is free")


def _reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("only for a file that can be read in two ways").add_argument
    add("--sheet", metavar="NAME", help="which sheet of a workbook, or which file of a zip")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table has one")
    add("--skip", metavar="LINES", type=_count(0), help="how many lie above the table")
    add("--separator", metavar="CHARACTER", type=_separator, help=r"between cells; \t is a tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="of day, month and year in 01/02/26")
    add("--encoding", type=_encoding, help="default: UTF-8, UTF-16 or Windows-1252, as it fits")
    add("--index-base", type=int, choices=[0, 1], help="the first index of a LIBSVM file")


def _size(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number of at least 0")


def _count(least: int, most: int = 10**6, but: int | None = None) -> Callable[[str], int]:
    def count(text: str) -> int:
        if least <= int(text) <= most and int(text) != but:
            return int(text)
        raise argparse.ArgumentTypeError(f"{text} is out of range")

    return count


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MGT])(I?)B?", text.upper())
    if not (found and float(found[1])):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 800MB or 1.5GB")
    return math.ceil(float(found[1]) * (1024 if found[3] else 1000) ** (2 + "MGT".index(found[2])))


def _separator(text: str) -> str:
    text = "\t" if text in (r"\t", "tab") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, other than a quote")
    return text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known text encoding") from None
