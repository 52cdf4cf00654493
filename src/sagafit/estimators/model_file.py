"""Model files. docs/file-formats.md describes the format."""

import dataclasses
import json
import typing
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

from sagafit.data.encoding import Column, Encoding
from sagafit.data.objective import Objective
from sagafit.data.per_column import Layout
from sagafit.estimators.model import Facts, Model
from sagafit.losses import LOSSES
from sagafit.runs import tree
from sagafit.runs.archive import Refusal, read_archive, write_archive
from sagafit.runs.result import Record, Result
from sagafit.theory.status import Status

_VERSION = 2  # it only adds fields, whose defaults are the meaning of version 1
_READ_AS: dict[Any, type] = {bool: bool, int: Integral, float: Real, str: str}
_OF_RESULT = ("objective", "gap", "method", "steps", "bill", "cause", "stationarity")


def save_model(path: Any, model: Model) -> None:
    """The file appears whole or not at all."""
    settings, result, encoding = dict(vars(model.objective)), model.result, model.encoding
    loss, shape = settings.pop("loss"), settings.pop("shape")
    typed = {
        "x": model.x,
        "classes": model.classes,
        "settings": storable(settings),
        "facts": dict(vars(model.facts)),
        "estimator": model.estimator,
    }
    nodes, arrays = tree.encode(list(typed.values()))
    content = dict(zip(typed, nodes, strict=True)) | {
        "loss": _described(loss) | {"own": type(loss) not in LOSSES.values()},
        "shape": shape and _described(shape),
        "encoding": encoding and encoding.stored(),
        "result": {name: getattr(result, name) for name in ("status", "history", *_OF_RESULT)},
        "extras": model.extras,
    }
    plain = json.loads(json.dumps(content, default=np.generic.item))
    write_archive(path, "model", _VERSION, plain, arrays)


def load_model(path: Any, loss: Any = None, penalty: Any = None) -> Model:
    """A loss or a penalty of the user's own is code, so it must be given again."""
    with read_archive(path, "model", _VERSION) as (content, read_array):
        x, classes, settings, facts, estimator = tree.decode(
            [content[name] for name in ("x", "classes", "settings", "facts", "estimator")],
            read_array,
        )
        stored = content["loss"]
        if not stored.pop("own") and loss is None:
            loss = LOSSES[stored["name"]](**stored["parameters"])
        objective = Objective(
            loss=_matching("loss", loss, stored),
            shape=_matching("penalty", penalty, content["shape"]),
            **settings,
        )
        encoding = content["encoding"] and _encoding(content["encoding"], len(x) - 1)
        result = Result(
            x=x[:, 0].copy() if x.shape[1] == 1 else x.copy(),
            status=Status(content["result"]["status"]),
            history=[Record(*record) for record in content["result"]["history"]],
            **{name: content["result"][name] for name in _OF_RESULT},
        )
        extras = dict(content["extras"])
        model = Model(
            objective, x[:-1], x[-1], classes, encoding, result, Facts(**facts), extras, estimator
        )
        _check_sound(model)
        return model


def storable(value: Any) -> Any:
    """Settings in the few types that a file holds. The rest raise a TypeError."""
    if scipy.sparse.issparse(value):
        return scipy.sparse.coo_array(value)
    if isinstance(value, dict) or hasattr(value, "iloc"):
        return {_key(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | range):
        return [storable(item) for item in value]
    if isinstance(value, tuple):
        return tuple(map(storable, value))
    if isinstance(value, np.generic):
        return value if isinstance(value, np.number) else value.item()
    if hasattr(value, "__array__"):
        return np.asarray(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"A {type(value).__name__} cannot be stored in a model file.")


def _key(key: Any) -> Any:
    if isinstance(key, tuple | range):
        return tuple(map(_key, key))
    return key.item() if isinstance(key, np.generic) else key


def _encoding(stored: dict[str, Any], width: int) -> Encoding:
    columns = [Column(**column) for column in stored["columns"]]
    encoding = Encoding(columns, stored["fills"], stored.get("penalised", False))
    if "terms" not in stored:
        return encoding
    from sagafit.data.formula.encoding import FormulaEncoding

    return FormulaEncoding.restored(encoding, stored, width)


def _described(formula: Any) -> dict[str, Any]:
    fields = dataclasses.fields(formula) if dataclasses.is_dataclass(formula) else ()
    return {
        "name": getattr(formula, "name", type(formula).__name__),
        "parameters": {field.name: getattr(formula, field.name) for field in fields},
    }


def _matching(kind: str, given: Any, stored: dict[str, Any] | None) -> Any:
    if (given and _described(given)) == stored:
        return given
    if stored is None:
        raise Refusal(f"The model has no {kind} of your own, so leave {kind}= out.")
    raise Refusal(
        f"The model's {kind} is {stored['name']!r} with the parameters {stored['parameters']}. "
        f"A file holds no code, so pass that object: sagafit.load(path, {kind}=...)."
    )


def _check_sound(model: Model) -> None:
    """A checksum vouches for the bytes, but not for what a writer put in them."""
    (width, outputs), classes, encoding = model.coef.shape, model.classes, model.encoding
    if model.coef.dtype != np.float64 or not np.isfinite(model.x).all() or not width * outputs:
        raise TypeError("its coefficients are not finite numbers")
    if encoding is not None and not (
        len(encoding.owners) == width and len(set(encoding.column_names)) == len(encoding.columns)
    ):
        raise TypeError("its coefficients do not match its columns")
    if (classes is not None) != model.objective.classifies or (
        classes is not None and np.unique(classes).shape != (max(outputs, 2),)
    ):
        raise TypeError("its coefficients do not match its classes")
    objective = model.objective
    for record in (objective, model.facts, model.result, *filter(None, [encoding])):
        _check_fields(record)
    for strength in objective.strengths(outputs):
        objective.penalty(objective.alpha(strength, 1.0), Layout(width, encoding))


def _check_fields(record: Any) -> None:
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if typing.get_origin(field.type) is typing.Literal:
            sound = value in typing.get_args(field.type)
        else:
            sound = isinstance(value, _READ_AS.get(field.type, object))
        if not sound:
            raise TypeError(f"its {field.name} is {value!r}")
