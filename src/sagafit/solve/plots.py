"""Progress against queries. matplotlib is optional, and is imported only here."""

from typing import Any

Curve = list[tuple[int, Any]]


def plot_curves(curves: dict[str, Curve], quantity: str, axes: Any = None) -> Any:
    """Values that a logarithmic axis cannot show are left out."""
    if axes is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install matplotlib") from error
        axes = pyplot.subplots(layout="constrained")[1]
    lines = {}
    for name, curve in curves.items():
        if points := [
            (queries, float(v)) for queries, v in curve if v is not None and 0 < v < 1e300
        ]:
            (lines[name],) = axes.plot(*zip(*points, strict=True), marker=".")
    axes.set(xlabel="queries", ylabel=quantity, yscale="log")
    for text in axes.legend(lines.values(), lines).get_texts():
        text.set_parse_math(False)
    return axes


def above_lowest(curves: dict[str, Curve]) -> dict[str, Curve]:
    lowest = min((v for curve in curves.values() for _, v in curve if v is not None), default=0)
    return {
        name: [(queries, value - lowest) for queries, value in curve if value is not None]
        for name, curve in curves.items()
    }
