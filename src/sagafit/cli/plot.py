"""`sagafit fit --plot`. It is imported first, so that a missing matplotlib wastes no fit."""

from pathlib import Path
from typing import Any

from sagafit.cli.files import writing

try:
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("--plot needs matplotlib: pip install matplotlib") from error


def draw(path: str, subjects: list[Any]) -> None:
    """Side by side. Each subject has a `plot` method."""
    figure = Figure((6 * len(subjects), 4.5), layout="constrained")
    for place, subject in enumerate(subjects, 1):
        subject.plot(figure.add_subplot(1, len(subjects), place))
    with writing(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower())
