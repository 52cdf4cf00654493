"""`sagafit compile`: small fits of each kind, whose kernels then stay in the cache."""

import contextlib
import itertools
import logging
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from numba.core import event

from sagafit.cli.arguments import CLASSIFYING, LOSSES, parser
from sagafit.cli.report import show
from sagafit.cli.targets import loss_named
from sagafit.data.objective import Objective, Options
from sagafit.data.survival import outcome
from sagafit.estimators.fitting import certify, cross_validate, fit
from sagafit.estimators.inferring import Request, infer
from sagafit.io import libsvm
from sagafit.runs.progress import count_progress

_BRIEF = Options(max_iter=30, tol=1e-4)  # a kernel is compiled by its first call


def run(options: Namespace) -> bool:
    with event.install_recorder("numba:compile") as recorder, _quiet():
        if not libsvm.compiled_parser().stats.cache_path:
            raise ValueError("No cache folder can be written. Set NUMBA_CACHE_DIR to one.")
        jobs = list(_jobs(options.loss or list(LOSSES)))
        with count_progress(sys.stderr.isatty()) as counter:
            for done, job in enumerate(jobs, 1):
                _exercise(*job)
                if counter:
                    counter(done, len(jobs))
    new = {started.data["dispatcher"] for _, started in recorder.buffer}
    kept = sum(bool(kernel.stats.cache_path) for kernel in new)
    show({"kinds_of_fit": len(jobs), "new_kernels": kept}, options.json, sys.stdout)
    return True


def _jobs(names: list[str]) -> Iterator[tuple[str, Any]]:
    """Each loss on a table and on sparse rows. A form of X has the same kernels for every loss."""
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(400, 4))
    tall, wide = (
        scipy.sparse.random_array(shape, density=8 / shape[1], format="csr", rng=rng)
        for shape in [(6000, 300), (400, 5000)]
    )
    yield from itertools.product(names, [dense, tall, wide])
    single = dense.astype(np.float32)
    others = np.asfortranarray(dense), single, np.asfortranarray(single), wide.astype(np.float32)
    yield from itertools.product(names[:1], others)


def _exercise(name: str, X: Any) -> None:
    rng = np.random.default_rng(0)
    signal = X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0])
    y: Any = np.digitize(signal, [-1, 1] if name == "multinomial" else [0])
    if name == "cox":
        y = outcome(None, (np.exp(signal), rng.random(len(y)) < 0.7), None)[1]
    elif name not in (*CLASSIFYING, "binomial"):
        y = np.ceil(np.exp(signal / 3))
    defaults = parser().parse_args(["fit", "-"])
    how: Any = {"loss": loss_named(name, defaults), "classifies": name in CLASSIFYING}
    for share in 0.0, 0.5, 1.0:
        objective = Objective(**how, strength=1e-3, l1_ratio=share)
        model = fit(objective, X, y, options=_BRIEF)
    certify(model, X, y)
    if X.shape[1] < 10:
        cross_validate(objective, X, y, options=_BRIEF, folds=2, strengths=3)
        model = fit(Objective(**how), X, y)
        with contextlib.suppress(ValueError):  # not every loss has standard errors
            infer(model, X, (y, None, None), Request("HC0"), _BRIEF).summary()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Neither the notice of compiling nor a fit that was cut short is news."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
