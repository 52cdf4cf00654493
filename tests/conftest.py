import os

import pytest
from hypothesis import HealthCheck, settings

# The tests' processes share the cores, and idle BLAS threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest.register_assert_rewrite("command")

# Seeded, and without deadlines: the first example may wait for a kernel to compile.
settings.register_profile(
    "sagafit",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sagafit")


@pytest.fixture
def sagafit(tmp_path, monkeypatch, capsysbinary):
    from command import Command

    monkeypatch.chdir(tmp_path)
    return Command(capsysbinary, monkeypatch)
