"""What each column of a table is for. A model keeps it, to read later files the same way."""

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

from sagafit.io.spelling import notations_for

SURVIVAL = ("event", "start", "strata")  # with the target, they are the outcome of Cox's model
ROLES = ("target", "weight", "offset", "exposure", *SURVIVAL)
UNMENTIONED = "not in the formula"


@dataclass(frozen=True)
class Schema:
    """How a training file was read.

    Attributes:
        names: Every column, in order.
        kinds: "numbers" or "categories", for each column that is used.
        roles: The column that is the target, and any that has another of the `ROLES`.
        unused: Why each of the other columns is left out.
        shared: The columns with a role that a formula reads as well.
        letter_case: "ignore" or "keep", if the user chose.
        units: Of the columns of amounts, dates and durations.
        notations: Each column's decimal mark or date order, if training showed one.
        has_nulls: Whether the files had nulls of their own, so that no text stands for one.
        version: Of the model file whose rules of reading apply.
    """

    names: list[str]
    kinds: dict[str, str]
    roles: dict[str, str] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    has_header: bool = True
    letter_case: str | None = None
    units: dict[str, str] = field(default_factory=dict)
    notations: dict[str, str] = field(default_factory=dict)
    has_nulls: bool = False
    version: int = 1
    shared: list[str] = field(default_factory=list)

    @staticmethod
    def checked(stored: Any, features: list[str]) -> "Schema":
        """From a model file, whose encoding has these features."""
        with contextlib.suppress(TypeError, AttributeError, KeyError):
            schema = Schema(**_migrated(**stored))
            if (
                all(isinstance(name, str) for name in [*schema.names, *schema.units.values()])
                and schema.features == features
                and set(schema.roles.values()) <= schema.kinds.keys() <= set(schema.names)
                and set(schema.kinds.values()) <= {"numbers", "categories"}
                and schema.roles.keys() <= set(ROLES)
                and all(
                    schema.kinds[schema.roles[r]] == "numbers"
                    for r in schema.roles.keys() - {"target", "strata"}
                )
                and all(
                    n in notations_for(schema.units.get(k, "")) for k, n in schema.notations.items()
                )
                and schema.version in (1, 2)
                and schema.letter_case in (None, "ignore", "keep")
            ):
                return schema
        raise ValueError("The model is damaged: its account of the columns does not add up.")

    def name_of(self, word: str) -> str:
        """A column's name, from that name or else its number from 1. Other words are unchanged."""
        numbered = {str(number): name for number, name in enumerate(self.names, 1)}
        return word if word in self.names else numbered.get(word, word)

    @property
    def features(self) -> list[str]:
        others = set(self.roles.values()) - set(self.shared)
        return [name for name in self.kinds if name not in others]

    def without(self, unused: dict[str, str]) -> "Schema":
        """With further columns left out, each for its reason."""
        kinds = {name: kind for name, kind in self.kinds.items() if name not in unused}
        schema = replace(self, kinds=kinds, unused=self.unused | unused)
        if not schema.features:
            reasons = "".join(f" {name!r}: {why}." for name, why in list(unused.items())[:5])
            raise ValueError(f"No column is left to predict from.{reasons}")
        return schema


def _migrated(decimal: str | None = None, **stored: Any) -> dict[str, Any]:
    """Version 1 has one decimal mark for all columns."""
    return stored | ({"notations": dict.fromkeys(stored["kinds"], decimal)} if decimal else {})


@dataclass(frozen=True)
class ColumnOptions:
    """What the user says of the columns, each by name or by number."""

    roles: dict[str, str]
    drop: list[str]
    categorical: list[str]
    numeric: list[str]
    letter_case: str | None
    mentioned: tuple[str, ...] = ()  # by a formula
    has_dot: bool = True  # whether the columns that no formula mentions are features
