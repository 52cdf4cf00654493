"""python -m benchmarks.race FOLDER: sagafit's default call beside each job's best peer."""

import contextlib
import itertools
import math
import statistics
from functools import partial

from benchmarks.arguments import parse, parser_for, saving
from benchmarks.entrants import OURS, PEERS
from benchmarks.racer import Failed, Racer, side_by_side
from benchmarks.report import Saved, markdown, say
from benchmarks.timing import TARGET

_HEADER = "Job", "Best peer", "Status", "Its ms", "sagafit, ms", "Ratio", "Excess", "Its excess"


def race(problem, known, alone):
    """Alone, or if no peer finished the search, the peer's time is the saved one."""
    best = known["best"]
    result = {"peer": best["peer"], "peer_seconds": best["seconds"]}
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(Racer(OURS, problem)).run]
        if best["peer"] and not alone:
            racer = stack.enter_context(Racer(PEERS[best["peer"]], problem, best["threads"]))
            runs.append(partial(racer.run, best["tol"]))
        try:
            ours, *theirs = side_by_side(*runs)
        except Failed as failure:
            return result | {"status": str(failure), "seconds": math.nan, "excess": math.nan}
    for trial in theirs:
        result |= {"peer_seconds": trial.seconds, "peer_excess": trial.excess(known)}
    return result | {"status": ours.status, "seconds": ours.seconds, "excess": ours.excess(known)}


def table(results, baseline):
    """A ratio counts only if our answer is accurate. With a baseline, its time over ours too."""
    rows, ratios, gains = [], [], []
    for name, result in results.items():
        seconds, theirs = result["seconds"], result["peer_seconds"]
        ratios.append(theirs / seconds if result["excess"] <= TARGET else math.nan)
        gains.append(baseline.get(name, {}).get("seconds", math.nan) / seconds)
        bound = "" if result["peer"] else "> "
        words = name, result["peer"] or "none finished", result["status"]
        times = bound + _ms(theirs), _ms(seconds), bound + _times(ratios[-1])
        excesses = map(_excess, (result["excess"], result.get("peer_excess")))
        rows.append((*words, *times, *excesses, _times(gains[-1])))
    ratio, gain = (_times(statistics.geometric_mean(column)) for column in (ratios, gains))
    rows.append(("**Geometric mean**", "", "", "", "", ratio, "", "", gain))
    width = None if baseline else -1
    return markdown((*_HEADER, "Over baseline")[:width], [row[:width] for row in rows], words=3)


def _ms(seconds):
    return f"{1e3 * seconds:.3g}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"


def _times(ratio):
    return "–" if math.isnan(ratio) else f"{ratio:.2f}x"


def _excess(excess):
    return "–" if excess is None else f"{excess:.0e}" + " (missed)" * (not excess <= TARGET)


def main():
    parser = saving(parser_for("race", __doc__))
    parser.add_argument("--alone", action="store_true", help="take the peers' saved times")
    options = parse(parser)
    known, saved = Saved(options.out, "search").read(), Saved(options.out, options.save)
    if missing := [job.name for job in options.jobs if "best" not in known.get(job.name, ())]:
        parser.error(f"run benchmarks.search first, for {', '.join(missing)}")
    baseline = Saved(options.out, options.baseline).read()
    for title, jobs in itertools.groupby(options.jobs, lambda job: job.table):
        results = {}
        for job in jobs:
            results[job.name] = result = race(
                job.build(options.folder), known[job.name], options.alone
            )
            saved.update(job.name, result)
            say(job.name, f"{_ms(result['seconds'])} ms against {_ms(result['peer_seconds'])}")
        print(f"## {title}\n\n{table(results, baseline)}", flush=True)


if __name__ == "__main__":
    main()
