"""The manual's Python examples run, and print what the manual says they print."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import sagafit

ROOT = Path(__file__).parents[2]
PAGES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (examples := re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("name", PAGES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest("\n".join(PAGES[name]), {}, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed, attempted = runner.run(test)
    assert attempted and not failed


def test_the_readme_s_first_command(capsys):
    script = re.search(r"python (examples/\S+)", (ROOT / "README.md").read_text("utf-8"))[1]
    exec((ROOT / script).read_text("utf-8"), {})
    assert "certified: objective 0.0945" in capsys.readouterr().out


def test_the_jax_example():
    pytest.importorskip("jax")
    page, names = (ROOT / "docs" / "finite-sums.md").read_text("utf-8"), {}
    exec("import sagafit, numpy as np; points = np.arange(15000.0).reshape(-1, 3) % 7", names)
    exec(re.search(r"```python\n(import jax.*?)```", page, re.DOTALL)[1], names)
    assert names["result"].status == "certified"


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: sagafit\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.M)
    assert sorted(listed) == sagafit.__all__


def undocumented(function, text):
    """The parameters of a class or function that the text does not name."""
    names = set(inspect.signature(function).parameters) - {"self"}
    return {name for name in names if name[0] != "_" and not re.search(rf"\b{name}\b", text)}


@pytest.mark.parametrize("name", sagafit.__all__)
def test_a_public_name_documents_its_parameters(name):
    public = getattr(sagafit, name)
    text = public.__doc__
    assert text and not text.startswith(f"{name}(")  # a dataclass makes one up
    for base in getattr(public, "__mro__", ())[1:]:
        if f"`{base.__module__}.{base.__name__}`" in text:  # it refers to the shared parameters
            text += base.__doc__
    if public is not sagafit.Status:
        assert not undocumented(public, text)
    for verb in ("fit", "partial_fit", "predict", "predict_proba", "decision_function", "score"):
        if method := getattr(public, verb, None):
            assert not undocumented(method, inspect.getdoc(method)), verb
