import pytest

from acc_guard import self_heal
from tests.support.tools import heal_async


@pytest.fixture(params=["sync", "async"])
def heal(request):
    return self_heal if request.param == "sync" else heal_async
