"""A race's results as a table, and as a plot of excess against time."""

import json
import math
import statistics

from benchmarks.entrants import AUTO, DEFAULT_CALL, OURS, PEERS, SAGA, THEIR_SAGA
from benchmarks.timing import TARGET, solved

_HEADER = (
    "Problem",
    "Best peer",
    "Its seconds",
    "sagafit",
    "Ratio",
    "Default call",
    "Ratio",
    "scikit-learn saga",
    "sagafit saga",
    "Ratio",
)


def record(names, race, stem):
    """Races each name, and saves the results as they come. Then prints and saves the table."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in names:
        results[name] = race(name)
        stem.with_suffix(".json").write_text(json.dumps(results))
    stem.with_suffix(".md").write_text(text := table(results), "utf-8")
    print(text)
    return results


def outcome(entry):
    """An entry in a line, with its last trial if it failed."""
    tried = solved(entry["trials"]) or entry["trials"][-1:]
    text = entry["failure"] or f"{entry['seconds']:.3g} s"
    for tol, _, excess in sorted(tried)[-1:]:
        text += f" (tol {tol:.0e}, excess {excess:.1e}, threads {entry['threads']})"
    return text


def markdown(header, rows, words=1):
    """The first columns hold words. The rest hold figures, and are aligned to the right."""
    rule = ["---"] * words + ["---:"] * (len(header) - words)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def table(results):
    """It has the columns on SAGA only if ours ran."""
    rows, ratios = [], []
    for name, entries in results.items():
        peer, best = _best_peer(entries)
        auto, default, saga, theirs = (
            entries.get(entrant.name) for entrant in (AUTO, DEFAULT_CALL, SAGA, THEIR_SAGA)
        )
        ratios.append([_ratio(*pair) for pair in ((best, auto), (best, default), (theirs, saga))])
        first, second, third = (_times(*ratio) for ratio in ratios[-1])
        best, auto, default, theirs, saga = map(_seconds, (best, auto, default, theirs, saga))
        rows.append((name, peer, best, auto, first, default, second, theirs, saga, third))
    first, second, third = (
        _times(*_geometric_mean(column)) for column in zip(*ratios, strict=True)
    )
    rows.append(("**Geometric mean**", "", "", "", first, "", second, "", "", third))
    width = None if any(SAGA.name in entries for entries in results.values()) else -3
    return markdown(_HEADER[:width], [row[:width] for row in rows], words=2)


def _best_peer(entries):
    ours = {entrant.name for entrant in OURS}
    peers = {name: entry for name, entry in entries.items() if name not in ours}
    finished = [name for name, entry in peers.items() if not entry["failure"]]
    if finished:
        name = min(finished, key=lambda name: peers[name]["seconds"])
        return name, peers[name]
    timed_out = [entry for entry in peers.values() if entry["failure"] == "timeout"]
    return "none finished", min(timed_out, key=lambda entry: entry["seconds"], default=None)


def _seconds(entry):
    if entry is None:
        return "–"
    prefix = {None: "", "timeout": "> "}.get(entry["failure"])
    return "failed" if prefix is None else f"{prefix}{entry['seconds']:.3g}"


def _ratio(theirs, ours):
    """How many times faster we are, and whether that is only a lower bound."""
    if theirs is None or ours is None or theirs["failure"] not in (None, "timeout"):
        return None, False
    if ours["failure"]:
        return 0.0, False
    return theirs["seconds"] / ours["seconds"], bool(theirs["failure"])


def _geometric_mean(ratios):
    known = [ratio for ratio, _ in ratios if ratio is not None]
    mean = None if not known else statistics.geometric_mean(known) if all(known) else 0.0
    return mean, any(bound for _, bound in ratios)


def _times(ratio, bound):
    return "–" if ratio is None else f"{'> ' * bound}{math.floor(10 * ratio + 1e-9) / 10}x"


def plot(results, path):
    """Each point is a whole fit at one tolerance."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    across = min(len(results), 3)
    down = math.ceil(len(results) / across)
    figure = Figure(figsize=(max(4 * across, 9), 2.4 * down + 1.2), layout="constrained")
    colours = dict(zip((peer.name for peer in PEERS), colormaps["tab20"].colors, strict=False))
    styles = {AUTO.name: "k-o", SAGA.name: "k:s", DEFAULT_CALL.name: "k*"}
    lines = {}
    for number, (name, entries) in enumerate(results.items(), 1):
        axes = figure.add_subplot(down, across, number, title=name, xscale="log", yscale="log")
        axes.axhline(TARGET, color="grey", linewidth=0.5)
        for entrant in (*PEERS, *OURS):
            entry = entries.get(entrant.name, {"looser": [], "trials": []})
            ordered = sorted(entry["looser"] + entry["trials"], key=lambda t: (-t[0], -t[1]))
            quickest = {tol: (seconds, max(excess, 1e-12)) for tol, seconds, excess in ordered}
            if quickest:
                style, colour = styles.get(entrant.name, "-o"), colours.get(entrant.name)
                points = zip(*quickest.values(), strict=True)
                options = {"color": colour} if colour else {}
                (lines[entrant.name],) = axes.plot(*points, style, markersize=4, **options)
        axes.set_ylim(5e-13, 2)
        axes.tick_params(which="minor", labelbottom=False)
    figure.supxlabel("seconds")
    figure.supylabel("relative excess")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=80)
