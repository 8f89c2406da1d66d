import pytest


@pytest.fixture(params=["widest", "without AVX-512"])
def instructions(request, monkeypatch):
    """Runs a test on the intrinsics, if this processor has them, and on their plain twins."""
    if request.param != "widest":
        monkeypatch.setenv("SKLEARN_RECSYS_NO_AVX512", "1")
