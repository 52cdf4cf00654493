"""What `model.inference` returns."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sagafit.data.dataset import checked_matrix
from sagafit.inference import families, plots
from sagafit.inference.covariance import Covariance
from sagafit.inference.effects import calibration, varied
from sagafit.inference.errors import Analysis, in_shape
from sagafit.inference.summary import (
    Summary,
    Table,
    coefficient_table,
    critical_value,
    is_multinomial,
    with_references,
)
from sagafit.inference.terms import rows_of, term_names
from sagafit.io.text import listed
from sagafit.jit import Array
from sagafit.losses import Squared
from sagafit.theory.arguments import is_lazy


class Wald(NamedTuple):
    """A test that some coefficients are all zero.

    Attributes:
        statistic: χ², or F where the coefficients are tested by Student's t.
        df: How many independent combinations of them the data determine.
        p_value: NaN if their covariance is singular, as with too few clusters.
    """

    statistic: Any
    df: Any
    p_value: Any


def _figure(read: Callable[[Analysis], Any], doc: str) -> Any:
    return property(lambda self: _stacked([read(part) for part in self._parts]), doc=doc)


def _stacked(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else np.array(values)


class Inference:
    """Standard errors, intervals, tests and residuals. Print it, or show it in a notebook.

    With several targets, or classes fitted each against the rest, a figure has an entry for each.
    A figure that means nothing for the model is NaN.

    Attributes:
        table: Columns that `pandas.DataFrame` takes: "name", "class" or "target" if there are
            several, "coefficient", "std_error", "statistic", "p_value", "lower" and "upper". The
            intercept comes first. Where p-values would be invalid, it ends at "coefficient".
        cov_type: The covariance that was used.
        level: The confidence of the intervals.
        freedom: The degrees of freedom of Student's t, or None for the normal distribution.
        aliased: The names of the coefficients that the data do not determine.
        notes: Sentences on how to read the figures, and on why any are missing.
    """

    deviance = _figure(lambda part: part.sums.deviance, "Twice the weighted sum of the losses.")
    pearson = _figure(lambda part: part.sums.pearson, "Pearson's χ².")
    dispersion = _figure(lambda part: part.dispersion, "From Pearson's χ² if it is free, else 1.")
    log_likelihood = _figure(lambda part: part.log_likelihood, "With all of its constants.")
    aic = _figure(lambda part: part.criterion(2.0), "Akaike's information criterion.")
    bic = _figure(lambda part: part.criterion(np.log(part.sums.size)), "The Bayesian one.")

    def __init__(
        self,
        model: Any,
        parts: list[Analysis],
        rows: Array,
        cov_type: str,
        level: float,
        notes: list[str],
        source: Any,
    ) -> None:
        """`rows` are those of x to report. `source` can read the data again."""
        self._model, self._parts, self._rows, self._source = model, parts, rows, source
        self.cov_type, self.level, self.freedom = cov_type, level, parts[0].freedom
        self.notes, self.aliased, errors = notes, list[str](), None
        if parts[0].covariance is not None:
            errors = np.full((len(model.coef) + 1, model.coef.shape[1]), np.nan)
            wanted = self._covariances(rows)
            first = np.empty((len(rows), errors.shape[1] // len(parts)))
            errors[rows] = in_shape([own.errors() for own in wanted], first)
        self.table = coefficient_table(model, rows, errors, self.freedom, level)
        if errors is not None and np.isnan(self.table["std_error"]).any():
            self._explain(np.concatenate([own.undetermined for own in wanted]))

    def _explain(self, undetermined: Array) -> None:
        self.aliased = list(dict.fromkeys(self.table["name"][undetermined]))
        if self.aliased:
            self.notes.append(
                f"The data do not determine {listed(self.aliased)}, as happens with dependent "
                "columns and with a level that has one outcome. The other errors stand."
            )
        if np.isnan(self.table["std_error"][~undetermined]).any():
            self.notes.append("An error is missing where the rows or the clusters are too few.")

    @property
    def covariance(self) -> Array:
        """Of the coefficients, in the order of the table."""
        return _stacked([own.matrix() for own in self._covariances(self._rows)])

    @property
    def ratios(self) -> Table:
        """Odds, rate or hazard ratios: a table of "name", "ratio", "lower", "upper", "p_value"."""
        if families.ratio_name(loss := self._model.objective.loss) is None:
            raise ValueError(
                f"Ratios need a log or a logit link, which the {loss.name} loss lacks."
            )
        with np.errstate(over="ignore"):
            return _exponentials(self.table)

    def wald(self, terms: Any) -> Wald:
        """Test that every coefficient of these terms is zero, in every class.

        Args:
            terms: The name of a term or of a coefficient, or a list of them.
        """
        from scipy.special import chdtrc, fdtrc

        rows = rows_of(self._model, terms)
        pairs = zip(self._covariances(rows), self._coefficients(rows), strict=True)
        tests = [own.wald(values) for own, values in pairs]
        statistic, df = (_stacked(list(figures)) for figures in zip(*tests, strict=True))
        if self.freedom is None:
            return Wald(statistic, df, chdtrc(df, statistic))
        statistic = statistic / np.maximum(df, 1)
        return Wald(statistic, df, fdtrc(df, self.freedom, statistic))

    @property
    def term_table(self) -> Table:
        """A Wald test of each whole term in the table: "name", "statistic", "df" and "p_value"."""
        model, shown = self._model, self._rows[self._rows < len(self._model.coef)]
        owners = model.encoding.owners if model.encoding else np.arange(len(model.coef))
        whole = np.bincount(owners[shown], minlength=owners[-1] + 1) == np.bincount(owners)
        terms, names = np.unique(owners[shown][whole[owners[shown]]]), term_names(model)
        tests = np.array([self.wald(np.flatnonzero(owners == term)) for term in terms])
        table = {"name": np.array(names, object)[terms].repeat(len(self._parts))}
        if len(self._parts) > 1:
            key = "class" if "class" in self.table else "target"
            table[key] = np.tile(self.table[key][:: len(self._rows)], len(terms))
        statistic, df, p_value = tests.reshape(len(terms), 3, len(self._parts)).swapaxes(0, 1)
        return table | {
            "statistic": statistic.ravel(),
            "df": df.ravel().astype(int),
            "p_value": p_value.ravel(),
        }

    def residuals(self, kind: str = "deviance") -> Array:
        """A number for each row, or for each row and target. It reads the data again.

        Args:
            kind: "deviance", "pearson" or "response". A multinomial model has the last two for
                each class.
        """
        return self._source.residuals(kind)

    @functools.cached_property
    def leverage(self) -> Array:
        """The diagonal of the hat matrix. It reads the data again."""
        self._covariances(self._rows[:0])
        return self._source.leverage()

    def interval(self, X: Any, offset: Any = None, kind: str = "mean") -> Table:
        """The columns "prediction", "lower" and "upper". A classifier's are of probabilities.

        Args:
            X: New rows, as `predict` takes them.
            offset: As for `predict`.
            kind: "mean", or for least squares "observation": where one more target of weight 1
                will fall.
        """
        model, loss = self._model, self._model.objective.loss
        if kind not in ("mean", "observation")[: 1 + (type(loss) is Squared)]:
            raise ValueError(
                f"kind must be 'mean', or 'observation' with the squared loss, not {kind!r}."
            )
        X, _, offset = model.split(X.compute() if is_lazy(X) else X, 1, offset, scored=False)
        X = checked_matrix(X, model.encoding, None)
        z = self._source.predictions(X, offset)
        if not is_multinomial(model):
            return self._bounded(z, X, loss.mean, noisy=kind == "observation")
        p = model.probabilities(z)
        others = np.where(np.eye(z.shape[1], dtype=bool), -np.inf, z[:, None, :])
        rest = np.logaddexp.reduce(others, axis=2)
        slopes = np.eye(z.shape[1]) - np.exp(others - rest[..., None])  # of each class's log odds
        return self._bounded(z - rest, X, loss.mean, slopes[..., 1:]) | {"prediction": p}

    def effect(self, column: Any) -> Table:
        """How the linear prediction changes with one column of X, while the others are typical.

        The columns are "value", "effect", "lower" and "upper". The effect is measured from the
        reference level, or the median. A multinomial model's is on each class against the first.

        Args:
            column: Its name, or its index in an array.
        """
        model = self._model
        values, base, X = varied(model, self._source.sample(), column)
        X = X - X[np.full(len(values), base)]
        z = X @ model.coef
        z = z[:, 1:] - z[:, :1] if is_multinomial(model) else z
        if self._parts[0].covariance is None:
            return {"value": values, "effect": model.decisions(z)}
        found = self._bounded(z, X, np.asarray, intercept=False)
        return {"value": values, "effect": found.pop("prediction"), **found}

    def actual_expected(self, by: Any = None, bins: int = 10) -> Table:
        """The weighted means of the targets and the predictions, in groups of rows.

        The columns are "group", "weight", "actual" and "expected".

        Args:
            by: The name of a column of X, or a value for each row. By default, the prediction.
            bins: How many groups of about equal weight to cut numbers into.
        """
        actual, expected, weights, by = self._source.outcomes(by)
        return calibration(actual, expected, weights, by, bins)

    def plot_coefficients(self, terms: Any = None, ratios: bool = False, axes: Any = None) -> Any:
        """Draw the coefficients with their intervals, and return the matplotlib axes.

        Args:
            terms: Which to draw. By default, the table without the intercept.
            ratios: Draw their exponentials, on a logarithmic axis.
            axes: Where to draw.
        """
        model, table = self._model, self.ratios if ratios else self.table
        rows = np.arange(len(model.coef)) if terms is None else rows_of(model, terms)
        self._check_reported(rows[: len(rows) * (terms is not None)])
        shown = np.resize(np.isin(self._rows, rows), len(table["name"]))
        label = families.ratio_name(model.objective.loss) if ratios else "coefficient"
        return plots.coefficients({k: v[shown] for k, v in table.items()}, str(label), axes)

    def plot_effect(self, column: Any, axes: Any = None) -> Any:
        """Draw `effect(column)`, as ratios where the link has them. Returns the axes."""
        model, table = self._model, self.effect(column)
        ratio = families.ratio_name(model.objective.loss)
        names = list(dict.fromkeys(self.table.get("class", self.table.get("target", [""]))))
        return plots.effect(table, str(column), ratio, names, axes)

    def plot_actual_expected(self, by: Any = None, bins: int = 10, axes: Any = None) -> Any:
        """Draw `actual_expected(by, bins)`. Returns the axes."""
        label = "prediction" if by is None else by if isinstance(by, str) else "group"
        return plots.actual_expected(self.actual_expected(by, bins), label, axes)

    def summary(
        self, rows: int | None = None, ratios: bool = False, references: bool = False
    ) -> Summary:
        """The facts, the table and the notes.

        Args:
            rows: Print only so many of the largest coefficients.
            ratios: Show `ratios` in place of the coefficients.
            references: Add a row for each reference level, as a tariff has.
        """
        table = self.ratios if ratios else self.table
        if references:
            table = with_references(self._model, self._rows, table)
        summary = Summary(self._model, rows, table)
        facts, part = summary.facts, self._parts[0]
        del facts["non-zeros"], facts["seconds"]
        for name in ("log_likelihood", "aic", "bic", "dispersion"):
            if not np.isnan(values := np.atleast_1d(getattr(self, name))).all():
                label = name.upper() if len(name) == 3 else name.replace("_", "-")
                facts[label] = ", ".join(f"{value:.8g}" for value in values)
        if part.covariance is not None:
            clusters = " and ".join(map(str, part.clusters))
            facts["covariance"] = self.cov_type + (f", {clusters} groups" if clusters else "")
            by = "normal" if self.freedom is None else f"t with {self.freedom:.10g} df"
            facts["intervals"] = f"{100 * self.level:.10g}%, {by}"
        if ratios:
            facts["ratio"] = families.ratio_name(self._model.objective.loss)
        summary.notes = self.notes
        return summary

    def __repr__(self) -> str:
        return str(self.summary(_PRINTED))

    def _repr_html_(self) -> str:
        return self.summary(_PRINTED)._repr_html_()

    def _coefficients(self, rows: Array) -> list[Array]:
        """Of each problem, class after class."""
        x = self._model.x[rows]
        return [(x[:, 1:] - x[:, :1]).T.ravel()] if is_multinomial(self._model) else list(x.T)

    def _covariances(self, rows: Array) -> list[Covariance]:
        """Likewise."""
        found = [part.covariance for part in self._parts if part.covariance is not None]
        if not found:
            raise ValueError(self.notes[0])
        if self._parts[0].partial:
            self._check_reported(rows)
        starts = np.arange(0, len(found[0].vectors), len(self._model.coef) + 1)
        return [own[(starts[:, None] + rows).ravel()] for own in found]

    def _check_reported(self, rows: Array) -> None:
        if not np.isin(rows, self._rows).all():
            raise ValueError("This needs the errors of coefficients that terms= has left out.")

    def _bounded(
        self, z: Array, X: Any, mean: Any, slopes: Any = None, intercept: Any = True, noisy: Any = 0
    ) -> Table:
        """Intervals for mean(z). z is linear in the rows of X, or has these slopes in what is."""
        rows = np.arange(X.shape[1] + 1)
        if self._parts[0].partial:
            rows = np.flatnonzero(np.append(abs(X).sum(axis=0), intercept))
        errors = [own.of_predictions(X, rows, intercept, slopes) for own in self._covariances(rows)]
        reach = np.sqrt(np.hstack(errors) ** 2 + (self.dispersion if noisy else 0))
        reach *= critical_value(self.level, self.freedom)
        ends = {"prediction": z, "lower": z - reach, "upper": z + reach}
        with np.errstate(over="ignore"):
            return {name: mean(self._model.decisions(end)) for name, end in ends.items()}


_PRINTED = 200  # coefficients


def _exponentials(table: Table) -> Table:
    found: Table = {name: table[name] for name in ("name", "class", "target") if name in table}
    found["ratio"] = np.exp(table["coefficient"])
    if "p_value" in table:
        found |= {name: np.exp(table[name]) for name in ("lower", "upper")}
        found["p_value"] = table["p_value"]
    return found
