import json
import subprocess
import sys
from fractions import Fraction as F
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quadratics import points, quadratics

import sagafit
from sagafit.cli import main
from sagafit.theory.replay.description import parse
from sagafit.theory.replay.runs import replay

EXAMPLES = Path(__file__).parents[2] / "examples"
D1 = json.loads((EXAMPLES / "D1.json").read_text())


@pytest.fixture
def command(tmp_path, capsys):
    def run(description, *options):
        path = tmp_path / "run.json"
        path.write_text(
            description if isinstance(description, str) else json.dumps(description), "utf-8"
        )
        return main(["replay", str(path), *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (
            "D1",
            "6: read = 4  x = (3527/4608, 17/72)  Δ = 17174705/42467328"
            "  H = 91627/2654208  E = 2071193/4718592  bound = 740179445/382205952",
        ),
        (
            "S1",
            "2: draw = 1  v = 5/6  x = -11/108  Δ = 1849/11664  table = (-1, 17/6)  mean = 11/12",
        ),
    ],
)
def test_the_examples_need_the_standard_library_alone(name, line):
    # -S leaves every installed package off the path; only sagafit is put back.
    code = (
        "import importlib.util as util, sys;"
        "assert not util.find_spec('numpy');"
        f"spec = util.spec_from_file_location('sagafit', {sagafit.__file__!r});"
        "sys.modules['sagafit'] = util.module_from_spec(spec);"
        "from sagafit.cli import main; sys.exit(main())"
    )
    command = [
        sys.executable,
        "-I",
        "-S",
        "-X",
        "utf8",
        "-c",
        code,
        "replay",
        EXAMPLES / f"{name}.json",
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert line in done.stdout.splitlines()
    assert f"bill: {6 if name == 'D1' else 4} queries" in done.stdout


@settings(max_examples=30)
@given(
    quadratics(),
    points,
    st.sampled_from(["SAGA", "SAG", "SVRG", "SGD"]),
    st.lists(st.integers(0, 5), min_size=1),
)
def test_replay_agrees_with_minimize(sum_, x0, name, draws):
    draws = [i % sum_.n for i in draws[:9]]
    components = [{"A": A.tolist(), "b": b.tolist()} for A, b in zip(sum_.A, sum_.b, strict=True)]
    fields = {
        "method": name,
        "components": components,
        "x0": list(x0),
        "step": 0.125,
        "draws": draws,
    }
    done = replay(parse(json.dumps(fields, default=str).encode()))
    result = sagafit.minimize(sum_.problem(), x0, getattr(sagafit, name)(F(1, 8), order=draws))
    assert (done.steps[-1]["x"], done.bill) == (tuple(result.x), result.bill)
    assert done.steps[-1]["excess"] == sum_.excess(result.x)


def test_an_illegal_version_is_named_with_its_commit(command):
    code, out, _ = command(D1 | {"reads": [0, 0, 0, 0]})
    assert (
        code == 1 and "invalid_version. Commit 3 reads version 0, but may read only 1 to 3" in out
    )
    assert "3: read = 0  x = (7/8, 1/2)" in out


def test_what_overwriting_would_have_done(command):
    report = json.loads(command(D1, "--overwrite", "--json")[1])
    assert [step["x"] for step in report["overwrite"]["steps"][1:4]] == [["23/24", "5/6"]] * 3
    assert report["x"] == ["3527/4608", "17/72"]


def test_what_stopping_on_a_stale_gradient_would_have_done(command):
    _, out, _ = command((EXAMPLES / "D3.json").read_text(), "--stale-stop")
    assert "x2 = -1, and claimed Δ ≤ 0. In truth Δ = 1/2, so the claim is false" in out
    assert "status: outside_theorem" in out


@pytest.mark.parametrize(
    ("changes", "code", "status"),
    [
        ({"tol": 1}, 0, "certified"),
        ({"tol": "1/100"}, 1, "budget_finished"),
        ({"mu": 2, "tol": 9}, 1, "contradicted"),
        ({"L": 3.9}, 1, "contradicted"),
    ],
)
def test_statuses(changes, code, status, command):
    found, out, _ = command(D1 | changes, "--json")
    assert (found, json.loads(out)["status"]) == (code, status)


def test_other_spellings_give_the_same_run(command):
    typed = "\ufeff" + json.dumps(
        D1 | {"method": "Delayed", "step": " 1 / 24 ", "x0": ["1", 1.0]}, indent=2
    )
    assert command(typed.replace("\n", "\r\n")) == command(D1)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("{", "not JSON"),
        ("[" * 10**5, "not JSON"),
        ("[]", 'needs a "method"'),
        ('{"method": "saga", "method": "sgd"}', "given twice"),
        (D1 | {"raeds": []}, "Unknown key 'raeds'"),
        (D1 | {"step": "1/0"}, "step holds '1/0'"),
        (D1 | {"step": "1e999999999"}, "at most 100 digits"),
        (D1 | {"x0": [1]}, "needs a 1 by 1 A"),
        (D1 | {"components": {"A": [[1, 2], [0, 4]]}}, "not symmetric"),
        (D1 | {"step": f"1/{10**90}", "reads": list(range(2000))}, "more than 1000 digits at step"),
        (D1 | {"reads": list(range(2001))}, "limit is 2000"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_descriptions(description, cause, command):
    code, out, error = command(description)
    assert (code, out) == (2, "") and cause in error
