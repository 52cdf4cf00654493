"""python -m benchmarks.race FOLDER: the time each library takes to a relative excess of 1e-6."""

import argparse
import dataclasses
import json
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import problems, report
from benchmarks.entrants import AUTO, OURS, PEERS, SAGA, THEIR_SAGA
from benchmarks.timing import solved, trials


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.race", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds problems.json and its data")
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--peers", nargs="*", metavar="WORD", help="those with a WORD in the name")
    parser.add_argument("--timeout", type=float, default=30, help="seconds a fit; default: 30")
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    options = parser.parse_args(arguments)
    if any(name.startswith("OPENBLAS_") for name in os.environ):
        parser.error("unset the OPENBLAS_* variables first: they would slow some entrants")
    known = problems.listed(options.folder)
    if unknown := set(options.problems or ()) - set(known):
        parser.error(f"no problem {unknown.pop()!r}; there are {', '.join(known)}")
    words = [""] if options.peers is None else options.peers
    peers = [peer for peer in PEERS if any(word in peer.name for word in words)]

    options.out.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in options.problems or known:
        results[name] = race(problems.load(options.folder, name), peers, options.timeout)
        (options.out / "race.json").write_text(json.dumps(results))
    (options.out / "race.md").write_text(table := report.table(results), "utf-8")
    report.plot(results, options.out / "race.png")
    print(table)


def race(problem, peers, timeout):
    if problem.optimum is None:
        with ProcessPoolExecutor(1) as apart:
            solution = apart.submit(AUTO.fit, problem, 1e-12, None).result()
        problem = dataclasses.replace(problem, optimum=problem.objective(*solution))
    entries, leader = {}, math.inf
    for entrant in (*OURS, *peers):
        if entrant.can_run(problem):
            # A peer that is well behind the leader, or far behind us, need not finish.
            limit = timeout
            if entrant not in OURS:
                limit = min(limit, 1.3 * leader + 0.1, 12 * entries[AUTO.name]["seconds"] + 0.1)
            if entrant is THEIR_SAGA:
                limit = max(limit, 12 * entries[SAGA.name]["seconds"])
            entries[entrant.name] = entry = _best_entry(entrant, problem, limit)
            if entrant not in OURS and not entry["failure"]:
                leader = min(leader, entry["seconds"])
            outcome = entry["failure"] or f"{entry['seconds']:.3g} s"
            print(f"{problem.name}: {entrant.name}: {outcome}", file=sys.stderr, flush=True)
    return entries


def _best_entry(entrant, problem, limit):
    """The better of one thread and all cores. After a failure, `seconds` is the time limit."""
    entries, tolerances = [], entrant.tolerances
    for threads in sorted({1, os.cpu_count() if entrant.threaded else 1}, reverse=True):
        found, failure = trials(entrant, problem, threads, limit, tolerances)
        seconds = min((trial[1] for trial in solved(found)), default=limit)
        failure = None if solved(found) else failure
        earlier = entries[-1]["trials"] if entries else []
        entries.append(
            {"seconds": seconds, "failure": failure, "threads": threads, "trials": found}
        )
        entries[-1]["looser"] = [trial for trial in earlier if trial[0] not in tolerances]
        # A tolerance that is too loose is so on any number of threads.
        too_loose = {trial[0] for trial in found} - {trial[0] for trial in solved(found)}
        tolerances = [tol for tol in tolerances if tol not in too_loose]
    return min(entries, key=lambda entry: (bool(entry["failure"]), entry["seconds"]))


if __name__ == "__main__":
    main()
