"""Plots of progress, paths and cross-validation. matplotlib is optional, and imported only here."""

from typing import Any

import numpy as np

from sagafit.jit import Array

Curve = list[tuple[int, Any]]

_NAMED, _DRAWN = 10, 500  # of a path's coefficients, the largest


def plot_curves(curves: dict[str, Curve], quantity: str, axes: Any = None) -> Any:
    """Against queries. Values that a logarithmic axis cannot show are left out."""
    axes, lines = axes or new_axes(), []
    for name, curve in curves.items():
        if points := [
            (queries, float(v)) for queries, v in curve if v is not None and 0 < v < 1e300
        ]:
            lines.append((axes.plot(*zip(*points, strict=True), marker=".")[0], name))
    axes.set(xlabel="queries", ylabel=quantity, yscale="log")
    return with_legend(axes, lines)


def above_lowest(curves: dict[str, Curve]) -> dict[str, Curve]:
    lowest = min((v for curve in curves.values() for _, v in curve if v is not None), default=0)
    return {
        name: [(queries, value - lowest) for queries, value in curve if value is not None]
        for name, curve in curves.items()
    }


def plot_path(strengths: Array, term: str, curves: Array, names: list[str], axes: Any) -> Any:
    """`curves` has a column for each name."""
    axes, sizes = axes or new_axes(), abs(curves).max(axis=0)
    largest = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _DRAWN)]
    axes.plot(strengths, curves[:, largest[_NAMED:]], color="lightgrey", linewidth=0.7)
    lines = [(*axes.plot(strengths, curves[:, j]), names[j]) for j in largest[:_NAMED]]
    axes.set(xlabel=term, ylabel="coefficient", xscale="log")
    return with_legend(axes, lines)


def plot_validation(
    curves: dict[str, tuple[Array, Array, Array]], term: str, chosen: Any, axes: Any
) -> Any:
    """Each curve is strengths, mean scores, and their standard errors."""
    axes, lines = axes or new_axes(), []
    for name, curve in curves.items():
        strengths, means, errors = (values[np.argsort(curve[0])] for values in curve)
        (line,) = axes.plot(strengths, means, marker=".")
        axes.fill_between(
            strengths, means - errors, means + errors, color=line.get_color(), alpha=0.2
        )
        lines.append((line, name))
    lines.append((axes.axvline(chosen, color="black", linestyle=":"), "chosen"))
    axes.set(xlabel=term, ylabel="held-out score ± standard error", xscale="log")
    return with_legend(axes, lines)


def new_axes() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def with_legend(axes: Any, lines: list[tuple[Any, str]]) -> Any:
    for text in axes.legend([line for line, _ in lines], [name for _, name in lines]).get_texts():
        text.set_parse_math(False)
    return axes
