"""Whatever changes a kernel's code changes its digest, and nothing else does."""

import sys
from types import ModuleType

import pytest

from sagafit.jit import Formulas, kernel
from sagafit.jit.digest import digest

IMPORTS = """
import collections, enum, math, numba, numpy as np
from numba.experimental import jitclass
from numba.extending import intrinsic, overload
from sagafit.jit import exact, inline
"""
CONSTANTS = [
    ("1", "1.0"),
    ("0.0", "-0.0"),
    ("True", "False"),
    ("1j", "2j"),
    ("'a'", "'b'"),
    ("b'a'", "b'b'"),
    ("None", "()"),
    ("((1,), 2)", "((1, 2),)"),
    ("slice(1)", "slice(2)"),
    ("np.int32(0)", "np.float32(0)"),
    ("np.arange(2000)", "np.arange(2000) % 1999"),
    ("np.zeros((2, 3))", "np.zeros((3, 2))"),
    ("np.zeros(2)", "np.zeros(2, int)"),
    ("np.float32", "np.float64"),
    ("np.dtype('f4')", "np.dtype('f8')"),
    ("numba.int32", "numba.int64"),
    ("math.sin", "math.cos"),
    ("np.sin", "np.cos"),
    ("np.sum", "np.mean"),
    ("math", "np"),
    ("enum.Enum('E', {'a': 1}).a", "enum.Enum('E', {'a': 2}).a"),
    ("enum.IntEnum('E', 'a b')", "enum.IntEnum('E', 'b a')"),
    ("collections.namedtuple('T', 'a b')", "collections.namedtuple('T', 'b a')"),
    ("collections.namedtuple('T', 'a b')(1, 2)", "collections.namedtuple('T', 'b a')(1, 2)"),
    ("inline(lambda x: x)", "exact(lambda x: x)"),
    ("inline(lambda x, k=1: k)", "inline(lambda x, k=2: k)"),
    ("inline(lambda a, b: a)", "inline(lambda b, a: b)"),
    ("inline(lambda x: x in {1, 2})", "inline(lambda x: x in {1, 3})"),
    ("numba.njit(lambda x: x)", "numba.njit(lambda x: -x)"),
    ("numba.njit(lambda x: x)", "numba.njit(lambda x: x, fastmath=True)"),
    ("numba.vectorize(lambda x: x)", "numba.vectorize(lambda x: -x)"),
    ("intrinsic(lambda typing: 1)", "intrinsic(lambda typing: 2)"),
]
ROUTES = {
    "a global": "def f(): return VALUE",
    "a module": "def f(): return helper.VALUE",
    "a module's function": "def f(): return helper.get()",
    "a package": "def f(): return package.helper.get()",
    "a renamed module": "def f():\n other = helper\n return other.VALUE",
    "a module as an argument": "def g(module): return module.VALUE\ndef f(): return g(helper)",
    "a nested function": "def f():\n def g(): return lambda: VALUE\n return g()()",
    "a comprehension": "def f(): return [helper.get() for _ in range(2)]",
    "a closure": "f = (lambda module: lambda: module.get())(helper)",
    "recursion": "def g(): return f() + VALUE\ndef f(): return g()",
    "an overload": "def f(): pass\noverload(f)(lambda: lambda: VALUE)",
    "a jitclass": "@jitclass\nclass C:\n def __init__(self): VALUE\ndef f(): return C()",
}


def module(source, name="edited", **members):
    made = ModuleType(name)
    vars(made).update(members)
    exec(IMPORTS + source, vars(made))
    return made


def digest_of(route, value):
    helper = module(f"VALUE = {value}\ndef get(): return VALUE", "helper")
    package = module("", "package", helper=helper)
    return digest(module(route, helper=helper, package=package, VALUE=helper.VALUE).f)


@pytest.mark.parametrize(("before", "after"), CONSTANTS)
def test_every_kind_of_constant_counts(before, after):
    route = ROUTES["a global"]
    assert digest_of(route, before) == digest_of(route, before) != digest_of(route, after)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_every_route_to_a_constant_counts(route, monkeypatch):
    monkeypatch.setitem(sys.modules, "edited", ModuleType("edited"))  # jitclass looks for it
    assert digest_of(route, 1) == digest_of(route, 1) != digest_of(route, 2)


def test_what_is_not_reached_does_not_count():
    route = "def f(): return helper.math.pi"
    assert digest_of(route, 1) == digest_of(route, 2)


def test_it_counts_which_of_two_known_functions_is_called():
    source = "def a(): return 1\ndef b(): return 2\nc = {}\ndef f(): return a() + b() + c()"
    assert digest(module(source.format("a")).f) != digest(module(source.format("b")).f)


def test_formulas_may_use_what_is_defined_after_them():
    @kernel
    def call(formulas):
        return lambda: formulas.f()

    def name_with(value):
        source = f"formulas = Formulas(f=inline(lambda: LATER))\nLATER = {value}"
        return call(module(source, Formulas=Formulas).formulas).__name__

    assert name_with(1) == name_with(1) != name_with(2)
