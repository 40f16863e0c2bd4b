from agents import set_tracing_disabled
from hypothesis import HealthCheck, settings

from tests.cli.conftest import cli  # noqa: F401

# The SDK would send each run's trace to OpenAI.
set_tracing_disabled(True)
# No random seed, and no verdict that depends on the machine's speed. The examples still vary with the version of
# Hypothesis and with the modules that are imported, whose constants it draws on: rerun a failure with the same tests.
settings.register_profile("proof", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("proof")
