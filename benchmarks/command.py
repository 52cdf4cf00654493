"""Times the command as whole processes, against LIBLINEAR's `train`, and at ten times the size.

python -m benchmarks.command FOLDER --train PATH

`train` must have the option -R, which leaves the intercept unpenalised.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_breast_cancer

from benchmarks.problems import load
from benchmarks.timing import TARGET
from sagafit.estimators.model_file import load_model

SAGAFIT = [sys.executable, "-m", "sagafit"]
RACED = ("text-l2", "onehot-l2")

# A child's peak memory starts at its parent's, so a small process starts the one to measure.
_WATCH = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 976.6))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def once(*command):
    watched = [sys.executable, "-c", _WATCH, *map(str, command)]
    # An installed package has its bytecode on disk.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(watched, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return Cost(*map(float, done.stdout.split()))


def cost(*command, repeats):
    """The quickest run, after a first one that may compile."""
    once(*command)
    return min(once(*command) for _ in range(repeats))


def write_libsvm(problem, path):
    dump_svmlight_file(problem.X, 2 * problem.y - 1, str(path), zero_based=False)


def excess(problem, coef, intercept):
    """Columns beyond the file's last index have a coefficient of 0."""
    padded = np.pad(np.ravel(coef), (0, problem.X.shape[1] - np.size(coef)))
    return problem.objective(padded, intercept) / problem.optimum - 1


def liblinear_solution(path):
    head, numbers = path.read_text().split("\nw\n")
    w = np.array(numbers.split(), float) * (1 if "label 1 " in head else -1)
    return w[:-1], w[-1]


def start_up(work, repeats):
    X, y = load_breast_cancer(return_X_y=True)
    names = ",".join([*(f"x{j}" for j in range(X.shape[1])), "y"])
    np.savetxt(work / "small.csv", np.c_[X, y], "%g", ",", header=names, comments="")
    dump_svmlight_file(X, y, str(work / "small.svm"))
    model, table = work / "small.sagafit", work / "small.csv"
    for name, arguments, goal in [
        ("`--help`", ["--help"], "0.15"),
        ("`fit`, LIBSVM", ["fit", work / "small.svm", "-o", model], "1"),
        ("`fit`, CSV", ["fit", table, "--target", "y", "-o", model], "1"),
        ("`predict`, CSV", ["predict", model, table, "-o", work / "out.csv"], ""),
        ("`certify`, CSV", ["certify", model, table], ""),
    ]:
        yield name, f"{cost(*SAGAFIT, *arguments, repeats=repeats).seconds:.2f}", goal


def race(folder, work, train, repeats):
    for name in RACED:
        problem, data, saved = load(folder, name), work / "race.svm", work / "model"
        write_libsvm(problem, data)
        ours = cost(*SAGAFIT, "fit", data, "--l2", problem.l2, "-o", saved, repeats=repeats)
        model = load_model(saved)
        row = [name, f"{data.stat().st_size / 1e6:.0f}", f"{ours.seconds:.2f}"]
        row.append(f"{excess(problem, model.coef, model.intercept):.0e}")
        for tol in (f"{digit}e-{power}" for power in range(2, 9) for digit in (3, 1)):
            command = train, "-q", "-s", 0, "-B", 1, "-R", "-c", problem.C, "-e", tol, data, saved
            once(*command)
            if (reached := excess(problem, *liblinear_solution(saved))) <= TARGET:
                seconds = min(once(*command) for _ in range(repeats)).seconds
                ratio = f"{seconds / ours.seconds:.2f}x"
                yield *row, f"{seconds:.2f}", f"{reached:.0e}", tol, ratio
                break
        else:
            yield *row, "inaccurate", f"{reached:.0e}", tol, ""


def growth(folder, work):
    """A file, then its rows ten times over, under the same penalty."""
    problem = load(folder, RACED[0])
    write_libsvm(problem, work / "rows.svm")
    data, large, model = work / "rows.svm", work / "large", work / "model"
    large.write_bytes(data.read_bytes() * 10)
    for command, before, after in [
        ("fit", [], ["--l2", problem.l2, "-o", model]),
        ("predict", [model], ["-o", work / "out.csv"]),
    ]:
        one, ten = (
            cost(*SAGAFIT, command, *before, path, *after, repeats=1) for path in (data, large)
        )
        seconds = f"{one.seconds:.2f}", f"{ten.seconds:.2f}", f"{ten.seconds / one.seconds:.1f}"
        memory = (f"{size:.0f}" for size in (one.megabytes, ten.megabytes))
        yield (
            f"`{command}`, `{RACED[0]}`",
            *seconds,
            *memory,
            f"{ten.megabytes / one.megabytes:.1f}",
        )


def show(heads, rows):
    for cells in itertools.chain([heads, ["---"] * len(heads)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds problems.json and its data")
    parser.add_argument("--train", default="train", help="LIBLINEAR's program")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not shutil.which(options.train):
        parser.error(f"{options.train!r} is not a program: give LIBLINEAR's with --train")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        show(["Command, 569 × 30", "Seconds", "Goal"], start_up(work, options.repeats))
        show(
            ["Problem", "MB", "sagafit, s", "Excess", "`train`, s", "Excess", "`-e`", "Speed-up"],
            race(options.folder, work, options.train, options.repeats),
        )
        show(
            ["Command", "Seconds", "At 10x", "Ratio", "Peak MB", "At 10x", "Ratio"],
            growth(options.folder, work),
        )


if __name__ == "__main__":
    main()
