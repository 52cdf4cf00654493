"""python -m benchmarks.search FOLDER: finds each job's optimum, and its best peer's settings."""

import math
import os
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.arguments import parse, parser_for
from benchmarks.entrants import OURS, PEERS
from benchmarks.racer import Failed, Racer, side_by_side
from benchmarks.report import Saved, say
from benchmarks.timing import TARGET

_TIGHT = 1e-10  # sagafit's tolerance for an optimum
_TIGHTEST = 16  # decimal places of a peer's tolerance
_IN_REACH = 2.2  # a peer this many times behind on one thread may yet win on all


class Bettered(Exception):
    """An answer beat the optimum, so earlier verdicts may be wrong."""


def optimum_of(problem):
    if problem.optimum:
        return {"optimum": [problem.optimum]}
    # A curve is made from paths, so that no library's scoring is taken on trust.
    paths = replace(OURS, validates=False)
    with Racer(paths, replace(problem, folds=None), 1) as racer:
        known = {"optimum": racer.run(_TIGHT).objectives.tolist()}
    if problem.folds:
        with Racer(paths, problem, 1) as racer:
            known["curve"] = racer.run(_TIGHT).curve.tolist()
    return known


def loosest_tolerance(racer, known, limit):
    """The loosest power of ten that reaches the target within `limit`, and the time it takes."""
    if racer.entrant.first is None:
        return {"tol": None, "seconds": racer.run().seconds}
    places, too_loose, enough = round(-math.log10(racer.entrant.first)), 0, _TIGHTEST + 1
    found, timeouts = {"failure": "inaccurate"}, 0
    while too_loose + 1 < enough and timeouts < 2:
        places = min(max(places, too_loose + 1), enough - 1)
        try:
            trial = racer.run(tol := float(f"1e-{places}"), limit + 0.3)
        except Failed as failure:
            found = found if "tol" in found else {"failure": str(failure)}
            enough, places, timeouts = places, places - 2, timeouts + 1
            continue
        if np.any(trial.objectives < np.multiply(known["optimum"], 1 - TARGET / 100)):
            known["optimum"] = np.fmin(trial.objectives, known["optimum"]).tolist()
            raise Bettered
        if (excess := trial.excess(known)) <= TARGET:
            found, enough = {"tol": tol, "seconds": trial.seconds}, places
        elif trial.seconds > limit:
            return found if "tol" in found else {"failure": "too slow"}
        else:
            # At best, the excess falls as the square of the tolerance.
            too_loose, places = places, places + int(math.log10(min(excess, 1) / TARGET) / 2)
    return found


def tolerances(job, problem):
    """On one thread. The times only tell which peers are worth timing."""
    known, peers = optimum_of(problem), {}
    names = job.peers or [name for name, peer in PEERS.items() if peer.first]
    names = [name for name in names if PEERS[name].can_run(problem)]
    while name := next((name for name in names if name not in peers), None):
        limit = min(job.limit, _IN_REACH * _leading(peers))
        try:
            with Racer(PEERS[name], problem, 1) as racer:
                peers[name] = loosest_tolerance(racer, known, limit)
            say(job.name, name, peers[name])
        except Bettered:
            say(job.name, name, "beat the optimum, so the search starts again")
            peers = {}
    return known | {"peers": peers}


def _leading(peers):
    return min((peer.get("seconds", math.inf) for peer in peers.values()), default=math.inf)


def best_peer(job, problem, known):
    """If none finishes, the time is the limit, and so a lower bound."""
    peers, best = known["peers"], {"peer": None, "seconds": job.limit}
    close = [n for n in peers if "tol" in peers[n] and peers[n]["seconds"] <= _reach(n, peers)]
    for name in sorted(close, key=lambda name: peers[name]["seconds"]):
        peer, tol = PEERS[name], peers[name]["tol"]
        for threads in sorted({1, os.cpu_count() if peer.threaded else 1}, reverse=True):
            try:
                with Racer(peer, problem, threads) as racer:
                    (trial,) = side_by_side(partial(racer.run, tol, best["seconds"] + 0.5))
            except Failed as failure:
                say(job.name, name, threads, failure)
                continue
            say(job.name, name, threads, f"{trial.seconds:.3g} s, excess {trial.excess(known):.0e}")
            if trial.seconds < best["seconds"] and (not tol or trial.excess(known) <= TARGET):
                best = {"peer": name, "tol": tol, "threads": threads, "seconds": trial.seconds}
    return known | {"best": best}


def _reach(name, peers):
    return _leading(peers) * (_IN_REACH if PEERS[name].threaded else _IN_REACH / 1.5)


def main():
    parser = parser_for("search", __doc__)
    steps = "tolerances", "times"
    parser.add_argument("--only", choices=steps, help="only the times need an idle machine")
    options = parse(parser)
    saved = Saved(options.out, "search")
    for job in options.jobs:
        problem = job.build(options.folder)
        if options.only != "times":
            saved.update(job.name, tolerances(job, problem))
        if options.only != "tolerances":
            saved.update(job.name, best_peer(job, problem, saved.read()[job.name]))


if __name__ == "__main__":
    main()
