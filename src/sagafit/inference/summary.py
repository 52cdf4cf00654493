"""A fitted model as a table, for a terminal or a notebook."""

import html
import textwrap
from typing import Any

import numpy as np

from sagafit.inference.terms import names_of, references, reported
from sagafit.io.text import printable
from sagafit.jit import Array
from sagafit.losses import Logistic

Table = dict[str, Array]


class Summary:
    """Print it, or show it in a notebook.

    Attributes:
        table: Columns of equal length, which `pandas.DataFrame` takes: "name", "class" or
            "target" if there are several, "coefficient" and, for an unpenalised model,
            "std_error", "statistic" and "p_value". The intercept comes first.
        facts: The lines above the table.
        notes: The sentences below it.
        deviance: Twice the weighted sum of the losses.
        nonzeros: How many coefficients are not zero, apart from the intercept.
        gap: The duality gap.
        seconds: What the fit took.
    """

    def __init__(self, model: Any, rows: int | None = 40, table: Table | None = None) -> None:
        facts, result, objective = model.facts, model.result, model.objective
        self.deviance, self.gap, self.seconds = facts.deviance, result.gap, facts.seconds
        self.nonzeros, self._rows = int(np.count_nonzero(model.coef)), rows
        self._penalised, self.notes = objective.penalised, list[str]()
        self.facts = {
            "loss": "multinomial" if is_multinomial(model) else objective.loss.name,
            "rows": facts.rows,
            "deviance": "unknown" if np.isnan(self.deviance) else f"{self.deviance:.8g}",
            "non-zeros": f"{self.nonzeros} of {model.coef.size}",
            "status": result.status,
            "gap": "none" if self.gap is None else f"{self.gap:.2g}",
            "seconds": f"{self.seconds:.3g}",
        }
        if table is None:
            table = coefficient_table(model, reported(model), facts.errors, facts.freedom)
        self.table = table
        if model.classes is not None and model.coef.shape[1] == 1:
            self.facts["modelled class"] = model.classes[-1]
        if is_multinomial(model) and "p_value" in table:
            self.facts["baseline class"] = model.classes[0]

    def __str__(self) -> str:
        cells, notes = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        width = max(map(len, self.facts))
        facts = [f"{name:<{width}}  {printable(str(value))}" for name, value in self.facts.items()]
        notes = [textwrap.fill(printable(note), 80) for note in notes]
        return "\n".join([*facts, "", *lines, *[""] * bool(self.notes), *notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Any) -> str:
            return "".join(f"<{tag}>{html.escape(printable(str(text)))}</{tag}>" for text in texts)

        (heads, *cells), notes = self._cells()
        facts = "".join(f"<tr>{tagged('td', fact)}</tr>" for fact in self.facts.items())
        body = "".join(f"<tr>{tagged('td', texts)}</tr>" for texts in cells)
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{facts}</table>'
            f"<table><tr>{tagged('th', heads)}</tr>{body}</table>{tagged('p', notes)}</div>"
        )

    def _cells(self) -> tuple[list[list[str]], list[str]]:
        """The rows to show, and notes. Those left out are a penalty's zeros, and the smallest."""
        with np.errstate(divide="ignore"):
            table = self.table
            sizes = abs(np.log(table["ratio"]) if "ratio" in table else table["coefficient"])
        shown = np.flatnonzero(sizes) if self._penalised else np.arange(len(sizes))
        shown = np.sort(shown[np.argsort(-sizes[shown], kind="stable")[: self._rows]])
        columns = [[name, *(_cell(name, v) for v in own[shown])] for name, own in table.items()]
        zeros = np.count_nonzero(np.delete(sizes, shown) == 0)
        counts = {"smaller": len(sizes) - len(shown) - zeros, "zero": zeros}
        hidden = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        notes = [f"Not shown: {hidden}."] * bool(hidden) + self.notes
        return list(map(list, zip(*columns, strict=True))), notes


_DIGITS = {"coefficient": 6, "statistic": 3, "p_value": 2}
_DIGITS |= dict.fromkeys(["std_error", "ratio", "lower", "upper"], 4)


def _cell(column: str, value: Any) -> str:
    if column not in _DIGITS:
        return printable(str(value))
    return "-" if np.isnan(value) else f"{value:.{_DIGITS[column]}g}"


def is_multinomial(model: Any) -> bool:
    objective = model.objective
    joint = isinstance(objective.loss, Logistic) and not objective.one_vs_rest
    return joint and model.classes is not None and model.coef.shape[1] > 1


def coefficient_table(
    model: Any, order: Array, errors: Array | None, freedom: Any, level: float | None = None
) -> Table:
    """Of these rows of x. `errors` has the shape of x. There are intervals if there is a level."""
    x, (_, count) = model.x[order], model.coef.shape
    outputs = np.arange(count) if model.classes is None else model.classes[-count:]
    if is_multinomial(model) and errors is not None:
        x, errors, outputs = (x - x[:, :1])[:, 1:], errors[:, 1:], outputs[1:]
    table = {"name": np.tile(np.array(names_of(model, order), object), len(outputs))}
    if count > 1:
        table["class" if model.objective.classifies else "target"] = outputs.repeat(len(order))
    table["coefficient"] = coefficients = x.T.ravel()
    if errors is None:
        return table
    from scipy.special import ndtr, stdtr

    errors = errors[order].T.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    tail = ndtr(-abs(statistics)) if freedom is None else stdtr(freedom, -abs(statistics))
    table |= {"std_error": errors, "statistic": statistics, "p_value": 2 * tail}
    if level is not None:
        reach = critical_value(level, freedom) * errors
        table |= {"lower": coefficients - reach, "upper": coefficients + reach}
    return table


def with_references(model: Any, order: Array, table: Table) -> Table:
    """A reference level has a coefficient of 0 or a ratio of 1, and no other figures."""
    positions, names = references(model, order)
    found = {}
    for key, values in table.items():
        blocks = values.reshape(-1, len(order))
        fill = {"name": names, "coefficient": 0.0, "ratio": 1.0}.get(key, np.nan)
        fill = blocks[:, :1] if key in ("class", "target") else fill
        added = np.broadcast_to(np.array(fill, values.dtype), (len(blocks), len(names)))
        found[key] = np.hstack([blocks, added])
    places = np.argsort(
        np.append(np.arange(len(order)), np.subtract(positions, 0.5)), kind="stable"
    )
    return {key: blocks[:, places].ravel() for key, blocks in found.items()}


def critical_value(level: float, freedom: float | None) -> float:
    """Two-sided: of Student's t, or of the normal distribution."""
    from scipy.special import ndtri, stdtrit

    tail = (1 - level) / 2
    return -float(ndtri(tail) if freedom is None else stdtrit(freedom, tail))
