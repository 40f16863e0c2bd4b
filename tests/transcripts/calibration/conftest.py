from tests.cli.conftest import cli
from tests.transcripts.mining.conftest import repository

__all__ = ["cli", "repository"]
