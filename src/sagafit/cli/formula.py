"""--formula and --reference."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from sagafit.data.formula.parsing import parsed
from sagafit.data.formula.sides import target_nodes, with_intercept
from sagafit.data.objective import Objective
from sagafit.io.schema import ColumnOptions

_ROLES = {1: ("target",), 2: ("target", "event"), 3: ("start", "target", "event")}


def roles_of(formula: str | None) -> dict[str, str]:
    """Those that a left-hand side gives: a target, or the columns of Surv(...)."""
    nodes = target_nodes(formula) if formula and "~" in formula else ()
    if not (formula and nodes):
        return {}
    names = [node.column for node in nodes if node.column is not None]
    if len(names) < len(nodes) or len(nodes) > 3 or len(parsed(formula).targets) > 1:
        raise ValueError(
            "On the command line, a formula's left-hand side is one column, or Surv(time, event). "
            "For any other, use Python."
        )
    return dict(zip(_ROLES[len(names)], names, strict=True))


def take_roles(options: Namespace) -> None:
    """Set --target and the like from the formula."""
    for role, name in roles_of(options.formula).items():
        if getattr(options, role) not in (None, name):
            raise ValueError(f"The formula has {name!r} as its {role}, so leave --{role} out.")
        setattr(options, role, name)
    if options.target is None and (options.formula is not None or options.reference):
        raise ValueError("--formula and --reference are for a table, which needs a --target too.")


def columns_for(options: Namespace, chosen: ColumnOptions) -> ColumnOptions:
    if options.formula is None:
        return chosen
    found = parsed(options.formula)
    if options.target in found.mentioned:
        raise ValueError(f"The formula reads {options.target!r}, which is the target.")
    return replace(chosen, mentioned=found.mentioned, has_dot=found.has_dot)


def imposed(options: Namespace, objective: Objective, names: list[str]) -> Objective:
    """`names` are those of the table's columns."""
    reference: dict[str, Any] = {}
    for text in options.reference:
        ends = [len(name) for name in names if text.startswith(f"{name}=")]
        end = max(ends, default=text.find("="))  # a name or a level may hold a = too
        if end < 1:
            raise ValueError(f"--reference takes a column, = and a level, not {text!r}.")
        reference[text[:end]] = text[end + 1 :]
    objective = replace(objective, formula=options.formula, reference=reference or None)
    return objective if options.formula is None else with_intercept(objective)
