import gzip
import json

import pytest
from reference import LOSSES, make
from sklearn.datasets import dump_svmlight_file

from sagafit.cli import main


@pytest.mark.parametrize("loss", LOSSES)
def test_fit_reaches_the_optimum(loss, tmp_path, capsys):
    case, path = make(loss, "both"), str(tmp_path / "data.svm")
    dump_svmlight_file(case.X, case.y, path)
    assert main(["fit", path, "--loss", loss, "--l1", "0.005", "--l2", "0.005", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["status"], report["n_samples"], report["n_features"]) == ("certified", 200, 6)
    assert report["objective"] == pytest.approx(case.optimum(), rel=1e-6)


def test_no_optimum_has_its_own_exit_code(tmp_path, capsys):
    (tmp_path / "data").write_text("1 1:1\n-1 1:-1\n")
    assert main(["fit", str(tmp_path / "data"), "--l2", "0"]) == 1
    assert "separable" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a,b\n1,2\n", "not in LIBSVM format"), ("", "no rows"), ("1 1:nan\n", "NaN")],
)
def test_bad_files(text, cause, tmp_path, capsys):
    (tmp_path / "data").write_text(text)
    assert main(["fit", str(tmp_path / "data")]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("mac", lambda text: text.replace("\n", "\r").encode()),
        ("windows", lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("latin", lambda text: f"# données\n{text}".encode("latin-1")),
        ("data.GZ", lambda text: gzip.compress(text.encode())),
    ],
)
def test_a_file_as_it_was_saved_gives_the_clean_result(name, saved, tmp_path, capsys):
    text, reports = "1 1:1 2:3\n-1 1:2\n1 2:0.5\n", []
    for path, content in {tmp_path / "clean": text.encode(), tmp_path / name: saved(text)}.items():
        path.write_bytes(content)
        assert main(["fit", str(path)]) == 0
        reports.append(capsys.readouterr().out)
    assert reports[0] == reports[1]
