from hypothesis import HealthCheck, settings

# Seeded, and without deadlines: the first example may wait for a kernel to compile.
settings.register_profile(
    "sagafit",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sagafit")
