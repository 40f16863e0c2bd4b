import pytest

from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture
def repository(box):
    return box.guard._repository
