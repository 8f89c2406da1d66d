import pytest

from support import seeded


@pytest.fixture
def model(request):
    return seeded(request.param)
