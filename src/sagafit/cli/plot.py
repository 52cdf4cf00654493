"""`sagafit fit --plot`. matplotlib is optional."""

from pathlib import Path
from typing import Any

from sagafit.cli.files import writing

_FORMATS = ("png", "svg", "pdf")


def check(path: str) -> None:
    if _format(path) not in _FORMATS:
        raise ValueError(f"--plot needs a name that ends in one of: {', '.join(_FORMATS)}.")
    _figure()


def draw(path: str, subjects: list[Any]) -> None:
    """Side by side. Each subject has a `plot` method."""
    figure = _figure()
    figure.set_size_inches(6 * len(subjects), 4.5)
    for place, subject in enumerate(subjects, 1):
        subject.plot(figure.add_subplot(1, len(subjects), place))
    with writing(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: str) -> str:
    return Path(path).suffix[1:].lower()


def _figure() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("--plot needs matplotlib: pip install matplotlib") from error
    return Figure(layout="constrained")
