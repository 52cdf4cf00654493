"""Which loss a target gets, and whether a fit of that size can be held."""

from argparse import Namespace
from typing import Any

import numpy as np

from sagafit import losses
from sagafit.cli.arguments import CLASSIFYING, LOG_LINKED
from sagafit.data.survival import Survival, outcome
from sagafit.data.table import Categories
from sagafit.io.batch import Batch
from sagafit.io.libsvm import MOST_COLUMNS
from sagafit.io.schema import SURVIVAL
from sagafit.jit import Array
from sagafit.theory.arguments import is_lazy

MOST_CLASSES = 1_000
MOST_PREDICTIONS = 500_000_000  # rows × classes; a fit holds several arrays of this size
_PARAMETERS = {  # and the losses that have them
    "power": ("tweedie",),
    "delta": ("huber",),
    "quantile": ("quantile",),
    "epsilon": ("epsilon-insensitive", "scaled-huber"),
    "theta": ("negative-binomial",),
    "ties": ("cox",),
}


def check_options(options: Namespace) -> None:
    if options.loss == "cox" and options.event is None:
        raise ValueError("--loss cox needs the --event column, beside the time as the --target.")
    for name, owners in (_PARAMETERS | dict.fromkeys(SURVIVAL, ("cox",))).items():
        if getattr(options, name) is not None and options.loss not in owners:
            raise ValueError(f"--{name} is for --loss {' or '.join(owners)}.")
    if options.exposure is not None and options.loss not in LOG_LINKED:
        raise ValueError(f"--exposure is for --loss {', '.join(LOG_LINKED)}. Or use --offset.")


def choose(y: Array | Categories, options: Namespace) -> tuple[str, str, Any, int]:
    """The loss's name, the reason for it, y as that loss takes it, and the number of classes."""
    is_text = isinstance(y, Categories)
    values: Any = y.levels if isinstance(y, Categories) else np.unique(y)
    count = len(values)
    name = options.loss or ("logistic" if is_text or count == 2 else "squared")
    reason = f"the target has {count:,} distinct {'labels' if is_text else 'numbers'}"
    reason = "as asked" if options.loss else reason
    if name not in CLASSIFYING:
        return name, reason, y, 0
    whole = not is_text and not (values % 1).any() and abs(values).max() < 2**53
    if count > MOST_CLASSES or (count > 2 and not is_text and not whole):
        raise ValueError(
            f"The target has {count:,} distinct values, and classes are at most "
            f"{MOST_CLASSES:,} labels or whole numbers. If it is a quantity, fit it with "
            "--loss squared, or with --loss binomial if it is a proportion."
        )
    if name in ("logistic", "multinomial"):
        name = "logistic" if count <= 2 else "multinomial"
    if isinstance(y, Categories):
        return name, reason, y, count
    if whole:
        return name, reason, y.astype(np.int64), count
    return name, reason, Categories(np.searchsorted(values, y), values.astype(str).tolist()), count


def survival_of(batch: Batch) -> Survival:
    """The targets of Cox's model."""
    given = batch.survival or {}
    if is_lazy(batch.X):
        raise ValueError("Cox's model needs all rows on one machine, so leave --scheduler out.")
    if "event" not in given:
        raise ValueError("This Cox model was saved from Python, and names no events. Use Python.")
    times = (given["start"], batch.y) if "start" in given else (batch.y,)
    strata = {"strata": given["strata"]} if "strata" in given else None
    return outcome(None, (*times, given["event"]), strata)[1]


def loss_named(name: str, options: Namespace) -> losses.Loss:
    given = {key: value for key in _PARAMETERS if (value := getattr(options, key)) is not None}
    if name == "negative-binomial" and not given:
        return losses.EstimatedNegativeBinomial()
    if name == "huber":
        given.setdefault("delta", 1.0)
    return losses.LOSSES["logistic" if name == "multinomial" else name.replace("-", "_")](**given)


def check_size(outputs: int, columns: int, rows: int) -> None:
    for count, what, limit in [
        (columns, "columns", MOST_COLUMNS),
        (rows, "rows", MOST_PREDICTIONS),
    ]:
        if outputs > 1 and outputs * count > limit:
            raise ValueError(
                f"{outputs:,} classes × {count:,} {what} is above the limit of {limit:,}."
            )
