"""python -m benchmarks.race FOLDER: the time each library takes to a relative excess of 1e-6."""

import json
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import problems, report
from benchmarks.arguments import named, race_parser_for
from benchmarks.entrants import AUTO, OURS, PEERS, SAGA, THEIR_SAGA
from benchmarks.timing import Bettered, solved, trials

# Imported once here, and not by every process that is forked.
from sagafit import LogisticRegression  # noqa: F401


def main(arguments=None):
    parser = race_parser_for("race", __doc__)
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument(
        "--leaders",
        type=Path,
        metavar="FILE",
        help="race only these peers: JSON of {problem: {entrant: the tolerance to try first}}",
    )
    parser.add_argument("--saga", action="store_true", help="with --leaders, race both SAGAs too")
    options = parser.parse_args(arguments)
    known = problems.listed(options.folder)
    if unknown := set(options.problems or ()) - set(known):
        parser.error(f"no problem {unknown.pop()!r}; there are {', '.join(known)}")
    leaders = json.loads(options.leaders.read_text()) if options.leaders else {}
    if unknown := set().union(*leaders.values()) - {entrant.name for entrant in (*OURS, *PEERS)}:
        parser.error(f"no entrant {unknown.pop()!r}")

    def outcome(name):
        problem = with_optimum(problems.load(options.folder, name).shrunk(options.shrink))
        field = _leading(leaders[name], options.saga) if name in leaders else [*OURS, *PEERS]
        return race(problem, named(field, options.peers), options.timeout)

    results = report.record(options.problems or known, outcome, options.out / "race")
    report.plot(results, options.out / "race.png")


def _leading(firsts, saga):
    """Ours, then the listed peers in the order given."""
    known = {entrant.name: entrant for entrant in (*OURS, *PEERS)}
    names = [entrant.name for entrant in OURS] + list(firsts) + [THEIR_SAGA.name] * saga
    field = [known[name] for name in dict.fromkeys(names) if saga or name != SAGA.name]
    return [replace(entrant, first=firsts.get(entrant.name, entrant.first)) for entrant in field]


def with_optimum(problem, fit=AUTO.fit):
    """If none is known, it is that of sagafit's `fit` at a tight tolerance."""
    if problem.optimum is not None:
        return problem
    tight = partial(fit, tol=problem.reference_tol, threads=None)
    with ProcessPoolExecutor(1) as apart:
        return apart.submit(problem.solved_by, tight).result()


def race(problem, field, timeout, patience=12, pace=AUTO.name):
    """Ours lead the field. A peer is ended at `patience` times the time of the entrant `pace`."""
    field = [entrant for entrant in field if entrant.can_run(problem)]
    while True:
        try:
            return _entries(problem, field, timeout, patience, pace)
        except Bettered as bettered:
            _say(f"{problem.name}: an answer beat the best known, so the race starts again")
            problem = replace(problem, optimum=bettered.args[0])


def _entries(problem, field, timeout, patience, pace):
    entries, leader = {}, math.inf
    for entrant in field:
        # A peer that is well behind the leader, or far behind us, need not finish.
        limit = timeout
        if not entrant.ours:
            limit = min(limit, _well_behind(leader), patience * entries[pace]["seconds"] + 0.1)
        if entrant.name == THEIR_SAGA.name and SAGA.name in entries:
            limit = max(limit, patience * entries[SAGA.name]["seconds"])
        entries[entrant.name] = entry = _best_entry(entrant, problem, limit)
        if not entrant.ours and not entry["failure"]:
            leader = min(leader, entry["seconds"])
        _say(f"{problem.name}: {entrant.name}: {report.outcome(entry)}")
    return entries


def _best_entry(entrant, problem, limit):
    """The better of one thread and all cores. After a failure, `seconds` is the time limit."""
    entries = []
    for threads in sorted({1, os.cpu_count() if entrant.threaded else 1}, reverse=True):
        found, failure = trials(entrant, problem, threads, limit)
        enough = {trial[0] for trial in solved(found)}
        seconds = min((trial[1] for trial in solved(found)), default=limit)
        failure = None if enough else failure
        earlier = entries[-1]["trials"] if entries else []
        entries.append(
            {"seconds": seconds, "failure": failure, "threads": threads, "trials": found}
        )
        entries[-1]["looser"] = [trial for trial in earlier if trial[0] not in entrant.tolerances]
        # A tolerance that is too loose is so on any number of threads.
        too_loose = min({trial[0] for trial in found} - enough, default=math.inf)
        left = [tol for tol in entrant.tolerances if tol < too_loose or tol in enough]
        entrant = replace(entrant, tolerances=left, first=max(enough, default=entrant.first))
        if enough:
            limit = min(limit, _well_behind(seconds))
    return min(entries, key=lambda entry: (bool(entry["failure"]), entry["seconds"]))


def _well_behind(seconds):
    return 1.3 * seconds + 0.1


def _say(text):
    print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
