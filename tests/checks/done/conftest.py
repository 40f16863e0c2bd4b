import pytest


@pytest.fixture
def workspace(box):
    return box.store.parent
