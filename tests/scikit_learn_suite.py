"""Runs scikit-learn's own tests, from its installed package, with our classes in place of its own.

    python tests/scikit_learn_suite.py ridge sgd --failures DIRECTORY

Each file's failures are saved in that directory, with their reasons, and `--again` runs only those.
docs/migration.md says which differences are on purpose.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import sklearn
from pytest import ExitCode
from sklearn import linear_model, svm

import sagafit

FILES = {
    name: f"linear_model/tests/test_{name}.py"
    for name in (
        *("base", "common", "coordinate_descent", "sparse_coordinate_descent"),
        *("huber", "logistic", "quantile", "ridge", "sgd"),
    )
} | {"glm": "linear_model/_glm/tests/test_glm.py", "svm": "svm/tests/test_svm.py"}
LINEAR_SVM = "linearsv or linear_sv or liblinear or lsvc"


class Substitution:
    """Only the tests see our classes: sagafit itself exports to scikit-learn's."""

    def __init__(self, only):
        self.only, self.passed, self.failed = only, 0, {}
        names = [name for name in sagafit.__all__ if name in linear_model.__all__ + svm.__all__]
        self.ours = {name: getattr(sagafit, name) for name in names}
        for name in ("GammaRegressor", "PoissonRegressor", "TweedieRegressor"):
            # A fixture asks the model for this, to build its data.
            self.ours[name]._get_loss = getattr(linear_model, name)._get_loss

    def _found_in(self, module):
        return {name: ours for name, ours in self.ours.items() if name in vars(module)}

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        with contextlib.ExitStack() as patches:
            for name, module in list(sys.modules.items()):
                if name.startswith(("sklearn.linear_model", "sklearn.svm")):
                    patches.enter_context(mock.patch.dict(vars(module), self._found_in(module)))
            return (yield)

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if self.only is None or item.name in self.only]
        for tests in {item.module for item in items}:
            for name, module in {"linear_model": linear_model, "svm": svm}.items():
                setattr(tests, name, SimpleNamespace(**vars(module) | self._found_in(module)))

    def pytest_runtest_logreport(self, report):
        self.passed += report.passed and report.when == "call"
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            self.failed[report.head_line] = crash.message[:400] if crash else report.longreprtext


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", choices=FILES)
    parser.add_argument("--failures", type=Path, required=True)
    parser.add_argument("--again", action="store_true")
    arguments, more = parser.parse_known_args()  # the rest are pytest's
    arguments.failures.mkdir(exist_ok=True)
    root = Path(sklearn.__file__).parent
    for name in arguments.files:
        saved = arguments.failures / f"{name}.json"
        run = Substitution(json.loads(saved.read_text()) if arguments.again else None)
        options = ["-q", "--no-summary", "--tb=line", "--assert=plain", "-pno:cacheprovider"]
        options += ["-k", LINEAR_SVM] * (name == "svm")
        ending = pytest.main([str(root / FILES[name]), f"--rootdir={root}", *options, *more], [run])
        if ending in (ExitCode.INTERRUPTED, ExitCode.INTERNAL_ERROR, ExitCode.USAGE_ERROR):
            sys.exit(f"{name} did not run to its end, so its failures are not saved.")
        saved.write_text(json.dumps(run.failed, indent=1))
        print(f"{name}: {run.passed} pass, {len(run.failed)} fail", flush=True)


if __name__ == "__main__":
    main()
