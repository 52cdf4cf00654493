"""A fitted model as a table, for a terminal or a notebook."""

import html
from typing import Any

import numpy as np

from sagafit.io.text import printable
from sagafit.jit import Array
from sagafit.losses import Logistic


class Summary:
    """Print it, or show it in a notebook.

    Attributes:
        table: Columns of equal length, which `pandas.DataFrame` takes: "name", "class" or
            "target" if there are several, "coefficient" and, for an unpenalised model,
            "std_error", "statistic" and "p_value". The intercept comes first.
        deviance: Twice the weighted sum of the losses.
        nonzeros: How many coefficients are not zero, apart from the intercept.
        gap: The duality gap.
        seconds: What the fit took.
    """

    def __init__(self, model: Any, rows: int | None = 40) -> None:
        facts, result, objective = model.facts, model.result, model.objective
        self.deviance, self.gap, self.seconds = facts.deviance, result.gap, facts.seconds
        self.nonzeros, self._rows = int(np.count_nonzero(model.coef)), rows
        self._penalised, x, errors = objective.penalised, model.x, facts.errors
        loss = objective.loss.name
        if x.shape[1] > 1 and model.classes is not None and isinstance(objective.loss, Logistic):
            loss = "multinomial"
        self._facts = {
            "loss": loss,
            "rows": facts.rows,
            "deviance": "unknown" if np.isnan(self.deviance) else f"{self.deviance:.8g}",
            "non-zeros": f"{self.nonzeros} of {model.coef.size}",
            "status": result.status,
            "gap": "none" if self.gap is None else f"{self.gap:.2g}",
            "seconds": f"{self.seconds:.3g}",
        }
        outputs = np.arange(x.shape[1]) if model.classes is None else model.classes[-x.shape[1] :]
        several = len(outputs) > 1
        if model.classes is not None and not several:
            self._facts["modelled class"] = outputs[0]
        if loss == "multinomial" and errors is not None:
            self._facts["baseline class"] = outputs[0]
            x, errors, outputs = (x - x[:, :1])[:, 1:], errors[:, 1:], outputs[1:]

        order = np.arange(-1 if objective.fit_intercept else 0, len(model.coef))
        names = np.array([*model.names, "(intercept)"], object)[order]
        self.table: dict[str, Array] = {"name": np.tile(names, len(outputs))}
        if several:
            self.table["class" if objective.classifies else "target"] = outputs.repeat(len(order))
        self.table["coefficient"] = x[order].T.ravel()
        if errors is not None:
            self.table |= _tests(self.table["coefficient"], errors[order].T.ravel(), facts.freedom)

    def __str__(self) -> str:
        cells, note = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        width = max(map(len, self._facts))
        facts = [f"{name:<{width}}  {printable(str(value))}" for name, value in self._facts.items()]
        return "\n".join([*facts, "", *lines, *note])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def row(tag: str, texts: Any) -> str:
            escaped = (html.escape(printable(str(text))) for text in texts)
            return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in escaped)}</tr>"

        (heads, *cells), note = self._cells()
        facts = "".join(row("td", fact) for fact in self._facts.items())
        body = row("th", heads) + "".join(row("td", texts) for texts in cells)
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table>{facts}</table><table>{body}</table>{''.join(note)}</div>"
        )

    def _cells(self) -> tuple[list[list[str]], list[str]]:
        """The rows to show, and a line on those left out: a penalty's zeros, and the smallest."""
        sizes = abs(self.table["coefficient"])
        shown = np.flatnonzero(sizes) if self._penalised else np.arange(len(sizes))
        shown = np.sort(shown[np.argsort(-sizes[shown], kind="stable")[: self._rows]])
        columns = [
            [
                name,
                *(
                    printable(str(value)) if name not in _DIGITS else f"{value:.{_DIGITS[name]}g}"
                    for value in values[shown]
                ),
            ]
            for name, values in self.table.items()
        ]
        zeros = np.count_nonzero(np.delete(sizes, shown) == 0)
        counts = {"smaller": len(sizes) - len(shown) - zeros, "zero": zeros}
        hidden = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        return list(map(list, zip(*columns, strict=True))), [f"Not shown: {hidden}."] * bool(hidden)


_DIGITS = {"coefficient": 6, "std_error": 4, "statistic": 3, "p_value": 2}


def _tests(coefficients: Array, errors: Array, freedom: int | None) -> dict[str, Array]:
    """Wald's, two-sided: by Student's t if the dispersion is estimated, else by the normal."""
    from scipy.special import ndtr, stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    tail = ndtr(-abs(statistics)) if freedom is None else stdtr(freedom, -abs(statistics))
    return {"std_error": errors, "statistic": statistics, "p_value": 2 * tail}
