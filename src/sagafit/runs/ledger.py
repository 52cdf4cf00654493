"""The account of a run. It outlasts a change of method."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Ledger:
    rng: np.random.Generator
    methods: list[str] = field(default_factory=list)
    steps: int = 0
    bill: Counter[str] = field(default_factory=Counter)  # component gradients, by purpose
    reads: list[int] = field(default_factory=list)  # the version that each commit read

    def record(self, method: str, steps: int, queries: int = 0) -> None:
        if method not in self.methods:
            self.methods.append(method)
        self.steps += steps
        self.bill["steps"] += queries
