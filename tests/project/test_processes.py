"""What only a new process can show: the disk cache, Ctrl-C and lazy imports."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sagafit

COUNT_COMPILATIONS = """
import numpy as np
from numba.core import event
from sagafit.losses import Squared
with event.install_recorder("numba:compile") as recorder:
    print(Squared().terms(np.full((1, 1), 4.0), np.zeros(1)).value[0], bool(recorder.buffer))
"""
FIT = """
import sagafit
from numba.core import event
from sklearn.datasets import load_breast_cancer
with event.install_recorder("numba:compile") as recorder:
    model = sagafit.LogisticRegression().fit(*load_breast_cancer(return_X_y=True))
print(model.result_.status, len(recorder.buffer))
"""
ENDLESS_FIT = """
import logging, sagafit
from reference import make_text
logging.disable()
case = make_text("logistic", 0, 1e-12, n=200_000)
case.fit(solver="saga", max_iter=3)
print("fitting", flush=True)
case.fit(solver="saga", tol=0)
"""


def python(code, **environment):
    command = [sys.executable, "-W", "ignore", "-B", "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture
def copy(tmp_path):
    source = Path(sagafit.__file__).parent
    return shutil.copytree(
        source, tmp_path / "sagafit", ignore=shutil.ignore_patterns("__pycache__")
    )


def test_a_second_process_compiles_nothing():
    python(FIT)
    second = python(FIT)
    assert (second.stdout, second.stderr) == ("certified 0\n", "")


def test_folds_on_threads_may_be_the_first_to_load_the_kernels():
    search = "sagafit.LogisticRegressionCV(n_jobs=4).fit(X, X[:, 0] > X[:, 1] ** 2).result_.status"
    data = "X = numpy.random.default_rng(0).normal(size=(20_000, 8))"
    assert python(f"import numpy, sagafit; {data}; print({search})").stdout == "certified\n"


def test_a_local_fit_loads_nothing_of_the_cluster():
    modules = python(f"{FIT}import sys; print(*sys.modules)").stdout.split()
    assert "sagafit.glm.solve" in modules and "sagafit.distributed" not in modules


def test_editing_a_loss_invalidates_the_cache(copy):
    def run():
        return python(COUNT_COMPILATIONS, PYTHONPATH=str(copy.parent))

    first = run()
    assert first.stdout == "8.0 True\n" and "compiling" in first.stderr
    assert run().stdout == "8.0 False\n"
    loss = copy / "losses" / "squared.py"
    loss.write_text(loss.read_text("utf-8").replace("0.5 * (z - y)", "2.0 * (z - y)"), "utf-8")
    assert run().stdout == "32.0 True\n"


def test_it_runs_where_nothing_can_be_written(copy):
    # Files in place of the cache folders stop root too, which permissions would not.
    for package in copy.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(copy / "__init__.py")
    )
    assert python(COUNT_COMPILATIONS, PYTHONPATH=str(copy.parent), **blocked).stdout == "8.0 True\n"


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit_within_a_second():
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", ENDLESS_FIT],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "fitting\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert "Traceback" in process.stderr.readline()
        assert time.monotonic() - sent < 1
        assert "KeyboardInterrupt" in process.stderr.read()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sagafit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fit" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "numba", "sklearn"))
