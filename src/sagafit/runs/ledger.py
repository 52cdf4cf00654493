"""The account of a run. It outlasts a change of method."""

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Of a finite sum's queries, as its checkpoint stores them.
PURPOSES = (
    "table",
    "steps",
    "snapshots",
    "certificates",
    "step search",
    "checkpoints",
    "curvature",
    "refused",
)


@dataclass
class Ledger:
    seed: Any  # or a generator
    methods: list[str] = field(default_factory=list)
    steps: int = 0
    bill: Counter[str] = field(default_factory=Counter)  # component gradients, by purpose
    reads: list[int] = field(default_factory=list)  # the version that each commit read

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def record(self, method: str, steps: int, queries: int = 0) -> None:
        if method not in self.methods:
            self.methods.append(method)
        self.steps += steps
        self.bill["steps"] += queries
