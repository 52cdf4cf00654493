import pytest
from hypothesis import HealthCheck, settings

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
