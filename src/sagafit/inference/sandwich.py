"""The meat of the sandwich estimators: outer products of the rows' scores, or of clusters' sums.

The scores are in a basis that is orthonormal under the information, so the bread is the identity.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sagafit.glm.gram import gram_matrix
from sagafit.glm.problem import Problem
from sagafit.inference import families, passes
from sagafit.inference.passes import Terms
from sagafit.jit import Array, floats, kernel

_EXACT = 1 - 1e-9  # the leverage of a row that is fitted whatever its target


class Recipe(NamedTuple):
    """What a part of the rows needs, to find its scores."""

    directions: Array
    vectors: Array | None  # the same about the shifted columns, if a Gram matrix has enough digits
    coupling: Array | None  # see `Information.coupling`
    inverse: passes.Inverse | None  # for HC3


class Meat:
    """Of some rows, under one way to group them. Parts add up.

    A row that is alone in its cluster has the label −1. Its score is squared at once.
    """

    def __init__(self, width: int, labels: Array | None = None) -> None:
        self.squares, self.single = np.zeros((width, width)), 0
        self.fitted = np.zeros((width, width))  # the information in rows whose leverage is 1
        self.labels, self._places = np.empty(0, np.intp), None
        if labels is not None:
            present = np.zeros(labels.max(initial=0) + 2, bool)
            present[labels], present[-1] = True, False
            self.labels, self._places = np.flatnonzero(present), present.cumsum() * present - 1
        self._given = labels
        self.sums, self.sizes = np.zeros((len(self.labels), width)), np.zeros(len(self.labels))

    def gather(self, some: slice, scores: Array, counts: Array) -> None:
        """A row's copies are independent, unless there are clusters. Then they share one."""
        if self._given is None or self._places is None:
            scores = scores / np.sqrt(counts + (counts == 0))[:, None]
        else:
            places = self._places.take(self._given[some])
            _add_rows()(self.sums, self.sizes, places, floats(scores), floats(counts))
            alone = np.flatnonzero(places < 0)
            scores, self.single = scores[alone], self.single + int(counts[alone].astype(bool).sum())
        self.squares += scores.T @ scores

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_places": None, "_given": None}

    def __add__(self, other: "Meat") -> "Meat":
        both = Meat(len(self.squares), np.append(self.labels, other.labels))
        sums, sizes = np.vstack([self.sums, other.sums]), np.append(self.sizes, other.sizes)
        both.gather(slice(None), sums, sizes)
        both.squares, both.single = self.squares + other.squares, self.single + other.single
        both.fitted = self.fitted + other.fitted
        return both

    @property
    def clusters(self) -> int:
        return int(self.single + np.count_nonzero(self.sizes))

    @property
    def matrix(self) -> Array:
        return self.squares + self.sums.T @ self.sums


def meats(
    rows: Problem, labels: Array | None, own: Terms, counts: Array, how: Recipe
) -> list[Meat]:
    """One for each column of `labels`, or one of single rows."""
    found = new_meats(how.directions.shape[2], labels)
    slopes = own.weights[:, None] * own.slopes
    plain = labels is how.inverse is how.coupling is None and rows.loss.width == 1
    if plain and how.vectors is not None:  # this costs nothing for a sparse row's zeros
        gram = gram_matrix(rows, slopes[:, 0] ** 2 / (counts + (counts == 0)))
        found[0].squares = (
            how.vectors.T @ gram[: len(how.vectors), : len(how.vectors)] @ how.vectors
        )
        return found
    others, exact = np.empty((rows.n, 0)), np.zeros(rows.n, bool)
    if how.coupling is not None:
        others = (
            own.weights
            * families.parameter_terms(rows.loss, own.z[:, 0], rows.y, own.slopes[:, 0])[0]
        )
        others = others[:, None]
    if how.inverse is not None:
        hats = passes.hat_blocks(rows.design.matrix, own, how.inverse)
        hats /= (counts + (counts == 0))[:, None, None]
        if hats.shape[1] > 1:
            slopes = np.linalg.solve(np.eye(hats.shape[1]) - hats, slopes[..., None])[..., 0]
        else:
            exact = hats[:, 0, 0] > _EXACT
            slopes, others = (
                v * ~exact[:, None] / (1 - hats[:, 0] + exact[:, None]) for v in (slopes, others)
            )
    for some, change in passes.moves(rows.design.matrix, how.directions):
        scores = (
            change[:, 0] * slopes[some]
            if change.shape[1] == 1
            else np.einsum("ik,ikm->im", slopes[some], change)
        )
        if how.coupling is not None:
            scores -= others[some] * how.coupling
        if (lone := np.flatnonzero(exact[some])).size:
            sizes = own.weights[some][lone, None] * own.curvatures[some][lone]
            found[0].fitted += change[lone, 0].T @ (sizes * change[lone, 0])
        for meat in found:
            meat.gather(some, scores, counts[some])
    return found


def new_meats(width: int, labels: Array | None) -> list[Meat]:
    return [Meat(width)] if labels is None else [Meat(width, column) for column in labels.T]


def corrected(found: Iterable[Meat], cov_type: str, count: float, rank: int) -> Array:
    """With the small-sample factors. Two ways to cluster overlap in a third, which is taken off."""
    spare, total = count - rank if count > rank else np.nan, np.zeros(())
    for sign, meat in zip((1, 1, -1), found, strict=False):
        factor = count / spare if cov_type == "HC1" else 1.0
        if cov_type == "cluster":
            factor = meat.clusters / (meat.clusters - 1) * (count - 1) / spare
        total = total + sign * factor * meat.matrix
    return total


@kernel
def _add_rows() -> Any:
    def loop(sums: Array, sizes: Array, places: Array, scores: Array, counts: Array) -> None:
        for i, place in enumerate(places):
            if place >= 0:
                sizes[place] += counts[i]
                for k in range(sums.shape[1]):
                    sums[place, k] += scores[i, k]

    return loop
