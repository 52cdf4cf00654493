"""What each column of a table is for. A model keeps it, to read later files the same way."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

ROLES = ("target", "weight", "offset", "exposure")


@dataclass(frozen=True)
class Schema:
    """How a training file was read.

    Attributes:
        names: Every column, in order.
        kinds: "numbers" or "categories", for each column that is used.
        roles: The column that is the target, and any that is the weight, offset or exposure.
        unused: Why each of the other columns is left out.
        decimal: The decimal mark, if the file showed one.
        letter_case: "ignore" or "keep", if the user chose.
    """

    names: list[str]
    kinds: dict[str, str]
    roles: dict[str, str] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)
    has_header: bool = True
    decimal: str | None = None
    letter_case: str | None = None

    @staticmethod
    def checked(stored: Any, features: list[str]) -> "Schema":
        """From a model file, whose encoding has these features."""
        with contextlib.suppress(TypeError, AttributeError):
            schema = Schema(**stored)
            if (
                all(isinstance(name, str) for name in schema.names)
                and schema.features == features
                and set(schema.roles.values()) <= schema.kinds.keys() <= set(schema.names)
                and set(schema.kinds.values()) <= {"numbers", "categories"}
                and schema.roles.keys() <= set(ROLES)
                and all(
                    schema.kinds[schema.roles[r]] == "numbers"
                    for r in schema.roles.keys() - {"target"}
                )
                and schema.decimal in (None, ".", ",")
                and schema.letter_case in (None, "ignore", "keep")
            ):
                return schema
        raise ValueError("The model is damaged: its account of the columns does not add up.")

    @property
    def features(self) -> list[str]:
        return [name for name in self.kinds if name not in self.roles.values()]


@dataclass(frozen=True)
class Wishes:
    """What the user says of the columns, each by name or by number."""

    roles: dict[str, str]
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric_target: bool = False
    letter_case: str | None = None
