"""glmnet, in an R process. Only the time that R measures is on the clock."""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.problems import Answer
from benchmarks.timing import clock

_FAMILIES = {"squared": 1, "logistic": 2, "poisson": 3, "multinomial": 4}


@functools.cache
def installed():
    command = ["Rscript", "-e", "find.package('glmnet')"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


@functools.cache
def _session():
    command = ["Rscript", Path(__file__).with_suffix(".R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def fit(p, tol, threads):
    started, session = clock(), _session()

    def receive():
        (count,) = np.frombuffer(session.stdout.read(8))
        return np.frombuffer(session.stdout.read(8 * int(count)))

    # glmnet scales a Gaussian y, which divides the l2 term by its deviation.
    l1, l2 = p.l1_ratio, (1 - p.l1_ratio) * (p.y.std() if p.loss == "squared" else 1)
    X = p.X.tocsc() if p.sparse else p.X
    columns = (X.data, X.indices, X.indptr) if p.sparse else (X.ravel("F"), [], [])
    session.stdin.write(np.float64(_FAMILIES[p.loss]).tobytes())
    for part in (X.shape, *columns, p.y, p.alphas * (l1 + l2), [l1 / (l1 + l2)], [tol]):
        session.stdin.write(np.r_[float(len(part)), part].tobytes())
    session.stdin.flush()
    (seconds,), values, places, starts, intercepts = (receive() for _ in range(5))
    shape = len(starts) - 1, p.classes * X.shape[1]
    coefs = scipy.sparse.csr_matrix((values, places.astype(int), starts.astype(int)), shape)
    answer = Answer(coefs.reshape(-1, X.shape[1]).tocsr(), intercepts)
    clock.set(started + float(seconds))
    return answer
