"""What the commands have in common."""

import argparse
import os
from pathlib import Path

import sagafit
from benchmarks.jobs import matching
from benchmarks.report import say


def parser_for(name, description):
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    parser.add_argument("folder", type=Path, help="holds problems.json and the data")
    parser.add_argument(
        "patterns",
        nargs="*",
        default=["*"],
        help="of jobs, such as 'text-*', or of tables: problems, raw, weak, paths, fits",
    )
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    return parser


def saving(parser):
    parser.add_argument("--save", default="latest", metavar="NAME", help="default: latest")
    parser.add_argument(
        "--baseline", default="released", metavar="NAME", help="a saved run; default: released"
    )
    return parser


def parse(parser):
    options = parser.parse_intermixed_args()
    if any(name.startswith("OPENBLAS_") for name in os.environ):
        parser.error("unset the OPENBLAS_* variables first: they would slow some entrants")
    options.jobs = matching(options.folder, options.patterns)
    if not options.jobs:
        parser.error(f"no job is named like {' or '.join(options.patterns)}")
    say("sagafit", Path(sagafit.__file__).parent)
    return options
