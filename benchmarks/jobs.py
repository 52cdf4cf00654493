"""python -m benchmarks.jobs FOLDER: races on paths, cross-validation, groups and a tariff."""

from functools import partial

from benchmarks import report
from benchmarks.arguments import named, race_parser_for
from benchmarks.entrants import DEFAULT_CALL
from benchmarks.job_entrants import CROSS_VALIDATION, GROUP_LASSO, PATH, TARIFF, sagafit_path
from benchmarks.race import race, with_optimum
from benchmarks.workloads import CrossValidation, group_lasso, path, tariff

PATIENCE = 4  # a peer is ended at this many times our default call
_NEWS = {"file": "news20.npz", "positive": [1, 2, 3, 4, 5, 11, 12, 13, 14]}
_TEXT = _NEWS | {"every": 3, "in_rows": 10}
_DENSE = {"file": "fashion_mnist.npz", "positive": [0, 2, 4, 6], "divide_by": 255, "rows": 5000}
_text, _dense = partial(path, data=_TEXT, least=1e-2), partial(path, data=_DENSE, least=1e-3)
JOBS = {
    "text-lasso-path": (partial(_text, loss="squared"), PATH),
    "text-logistic-path": (partial(_text, loss="logistic"), PATH),
    "all-text-lasso-path": (partial(_text, data=_NEWS, loss="squared"), PATH),
    "all-text-logistic-path": (partial(_text, data=_NEWS, loss="logistic"), PATH),
    "dense-lasso-path": (partial(_dense, loss="squared"), PATH),
    "dense-logistic-path": (partial(_dense, loss="logistic"), PATH),
    "text-cv": (partial(_text, loss="squared", kind=CrossValidation), CROSS_VALIDATION),
    "dense-cv": (partial(_dense, loss="squared", kind=CrossValidation), CROSS_VALIDATION),
    "group-lasso": (partial(group_lasso, data=_DENSE), GROUP_LASSO),
    "tariff": (tariff, TARIFF),
}


def main(arguments=None):
    parser = race_parser_for("jobs", __doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="default: all")
    options = parser.parse_args(arguments)

    def outcome(name):
        build, field = JOBS[name]
        # A cross-validation's reference is made of paths, and scored apart from every library.
        reference = sagafit_path if field is CROSS_VALIDATION else field[0].fit
        job = with_optimum(build(options.folder, name, options.shrink), reference)
        return race(job, named(field, options.peers), options.timeout, PATIENCE, DEFAULT_CALL.name)

    report.record(options.jobs, outcome, options.out / "jobs")


if __name__ == "__main__":
    main()
