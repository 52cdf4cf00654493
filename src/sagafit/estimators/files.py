"""From a model file to an estimator."""

import inspect
from typing import Any

import sagafit
from sagafit.estimators.base import SETTINGS, LinearModel
from sagafit.estimators.classifiers import GLMClassifier
from sagafit.estimators.glm import GLMRegressor
from sagafit.estimators.model import Model
from sagafit.estimators.model_file import load_model
from sagafit.losses import LOSSES


def load(path: Any, *, loss: Any = None, penalty: Any = None) -> Any:
    """The fitted estimator in a file that `save` or the command wrote. No code in it is run.

    Args:
        path: The file.
        loss: The `ScalarLoss` of your own that the model was fitted with, if any.
        penalty: Likewise its `ScalarPenalty`.
    """
    model = load_model(path, loss, penalty)
    try:
        return as_estimator(model)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ValueError(f"{str(path)!r} is damaged: its estimator cannot be built.") from error


def as_estimator(model: Model) -> Any:
    objective, saved = model.objective, model.estimator or {}
    kind: Any = GLMClassifier if objective.classifies else GLMRegressor
    kind = sagafit.CoxRegressor if objective.loss.name == "cox" else kind
    kind = getattr(sagafit, saved["name"]) if saved else kind
    if not (isinstance(kind, type) and issubclass(kind, LinearModel)):
        raise TypeError(f"{kind!r} is not an estimator.")
    loss: Any = objective.loss
    # What a file cannot hold as a parameter comes from the objective.
    implied = {
        "loss": loss.name if type(loss) in LOSSES.values() and not loss.parameters else loss,
        "penalty": objective.shape,
        "alpha": objective.strength,
        "l1_ratio": objective.l1_ratio,
        "ties": getattr(loss, "ties", None),
        "class_weight": objective.class_weight,
    }
    own, given = inspect.signature(kind).parameters, dict(saved.get("parameters", {}))
    if "penalty" in own and "penalty" not in given and not objective.shape:
        given |= {name: implied[name] for name in ("alpha", "l1_ratio")}  # it was a `Penalty`
    estimator: Any = kind(
        **{name: value for name, value in implied.items() if name in own}
        | {name: getattr(objective, name) for name in SETTINGS if name in own}
        | given
    )
    if saved.get("float32"):
        model.coef, model.intercept = model.coef.astype("f4"), model.intercept.astype("f4")
    estimator._keep(model)
    estimator.extras_ = model.extras
    vars(estimator).update({k: v for k, v in saved.get("attributes", {}).items() if k[-1] == "_"})
    return estimator
