"""What the commands have in common."""

import argparse
import os
from pathlib import Path


def parser_for(name, description):
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=description)
    if any(name.startswith("OPENBLAS_") for name in os.environ):
        parser.error("unset the OPENBLAS_* variables first: they would slow some entrants")
    parser.add_argument("folder", type=Path, help="holds problems.json and the data")
    parser.add_argument("--shrink", type=int, default=1, metavar="K", help="keep every Kth row")
    return parser


def race_parser_for(name, description):
    parser = parser_for(name, description)
    parser.add_argument("--peers", nargs="*", metavar="WORD", help="those with a WORD in the name")
    parser.add_argument("--timeout", type=float, default=30, help="seconds a fit; default: 30")
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    return parser


def named(entrants, words):
    """Ours, and the peers that `--peers` asks for."""
    return [e for e in entrants if e.ours or words is None or any(word in e.name for word in words)]
