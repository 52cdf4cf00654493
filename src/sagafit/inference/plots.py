"""Plots of the tables of an `Inference`."""

from typing import Any

import numpy as np

from sagafit.inference.summary import Table
from sagafit.io.text import printable
from sagafit.jit import Array
from sagafit.runs.plots import new_axes, with_legend

_MOST = 200  # labels on an axis


def coefficients(table: Table, label: str, axes: Any) -> Any:
    if len(names := list(table["name"])) > _MOST:
        raise ValueError(f"{len(names):,} coefficients are too many to draw. Choose some terms.")
    if (outputs := table.get("class", table.get("target"))) is not None:
        names = [f"{name} ({output})" for name, output in zip(names, outputs, strict=True)]
    if axes is None:
        axes = new_axes()
        axes.figure.set_figheight(1.2 + 0.25 * len(names))
    places, ratios = np.arange(len(names)), "ratio" in table
    values = table["ratio" if ratios else "coefficient"]
    if "lower" in table:
        axes.hlines(places, table["lower"], table["upper"])
        values = np.where(np.isnan(table["lower"]), np.nan, values)  # it could be anything
    axes.plot(values, places, "o")
    axes.axvline(float(ratios), color="grey", linestyle=":")
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    _label(axes.yaxis, names)
    if ratios:
        axes.set_xscale("log")
        _plain_numbers(axes.xaxis)
    return axes


def effect(table: Table, column: str, ratio: str | None, outputs: list[Any], axes: Any) -> Any:
    axes, values, lines = axes or new_axes(), table["value"], []
    places, levels = _places(axes, values), values.dtype == object
    curves = np.array([table[k].reshape(len(values), -1) for k in list(table)[1:]]).transpose(
        2, 0, 1
    )
    with np.errstate(over="ignore"):
        curves = np.exp(curves) if ratio else curves
    for k, ((middle, *ends), name) in enumerate(zip(curves, outputs, strict=False)):
        at = places + 0.1 * k if levels else places
        (line,) = axes.plot(at, middle, "o" if levels else "-")
        if ends and levels:
            axes.vlines(at, *ends, color=line.get_color())
        elif ends:
            axes.fill_between(at, *ends, color=line.get_color(), alpha=0.2)
        lines.append((line, printable(str(name))))
    axes.axhline(float(bool(ratio)), color="grey", linestyle=":")
    axes.set_xlabel(printable(column), parse_math=False)
    axes.set_ylabel(ratio or "effect")
    if ratio:
        axes.set_yscale("log")
        _plain_numbers(axes.yaxis)
    return with_legend(axes, lines) if len(lines) > 1 else axes


def actual_expected(table: Table, label: str, axes: Any) -> Any:
    axes = axes or new_axes()
    places, styles = _places(axes, table["group"]), {"actual": "o", "expected": ".-"}
    lines = [(axes.plot(places, table[name], style)[0], name) for name, style in styles.items()]
    axes.set_xlabel(printable(label), parse_math=False)
    axes.set_ylabel("weighted mean")
    return with_legend(axes, lines)


def _places(axes: Any, values: Array) -> Array:
    """Along the horizontal axis, which gets the names of levels."""
    if values.dtype.kind not in "OU":
        return values
    if len(values) <= _MOST:
        _label(axes.xaxis, values, rotation=90 * (sum(map(len, map(str, values))) > 60))
    return np.arange(len(values))


def _label(axis: Any, names: Any, **style: Any) -> None:
    labels = [printable(str(name)) for name in names]
    axis.set_ticks(np.arange(len(labels)), labels, parse_math=False, **style)


def _plain_numbers(axis: Any) -> None:
    """0.5 and 2 on a logarithmic axis, in place of powers of ten."""
    low, high = axis.get_view_interval()
    axis.set_major_formatter("{x:g}")
    if high < 30 * low:
        axis.set_minor_formatter("{x:g}")
