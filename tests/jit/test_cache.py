"""A kernel gives the right answer whatever has become of its cache."""

import collections
import os
import shutil
import subprocess
import sys

import numba
import pytest

from sagafit.jit import kernel

DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "garbled code": lambda content: content[:400] + bytes(64 * [0xCC]) + content[464:],
}
SCRIPT = """
import sys, numpy as np, helper
from sagafit.jit import kernel

@kernel
def scaled():
    return lambda x: helper.scale(np.full(2, x)).sum()

@kernel
def hashed():
    return lambda text: hash(text + "b")

print(scaled()(1.0), "numba.cpython.heapq" in sys.modules, hashed()("a") == hash("ab"))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.core.config.reload_config()
    yield tmp_path / "cache"
    monkeypatch.undo()
    numba.core.config.reload_config()


def doubling():
    """As a new process would find it."""
    return kernel(lambda: lambda x: 2 * x)()


def compiles(double):
    assert double(21) == 42
    return bool(double.stats.cache_misses)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_rebuilt(damage, folder):
    assert compiles(doubling())
    (file,) = folder.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert compiles(doubling())
    assert not compiles(doubling())


def test_a_folder_that_is_lost_is_bypassed(folder):
    double = doubling()
    shutil.rmtree(folder)
    folder.touch()  # this stops root too, which permissions would not
    assert compiles(double)


def test_a_full_disk_is_bypassed_and_left_clean(folder):
    resource = pytest.importorskip("resource")
    double, limits = doubling(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert compiles(double)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.glob("*/*"))


def test_an_argument_whose_fields_were_reordered_is_compiled_again():
    for fields in ("a b", "b a"):
        pair = collections.namedtuple("Pair", fields)(a=1, b=2)
        assert kernel(lambda: lambda given: given.a)()(pair) == 1


def test_a_later_process_needs_no_compiler_until_a_helper_is_edited(tmp_path):
    def run(factor):
        helper = f"import numba\nscale = numba.njit(lambda x: {factor} * x)"
        (tmp_path / "helper.py").write_text(helper)
        command = [sys.executable, "-B", tmp_path / "run.py"]
        environment = os.environ | {"PYTHONHASHSEED": "random"}
        return subprocess.check_output(command, env=environment, text=True)

    (tmp_path / "run.py").write_text(SCRIPT)
    assert run(2) == "4.0 True True\n"
    assert run(2) == "4.0 False True\n"
    assert run(3) == "6.0 True True\n"
