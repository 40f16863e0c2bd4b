from tests.cli.conftest import cli
from tests.transcripts.mining.conftest import ledger

__all__ = ["cli", "ledger"]
