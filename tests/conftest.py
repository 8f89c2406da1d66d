import os
from pathlib import Path

import pytest

# Without it, check_estimator skips its array API check. SciPy reads it on import.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
# Test processes share the cores, and a thread that spins would hold up the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture
def real_data():
    """The folder of public data sets, which may not be copied into the project."""
    if not (folder := os.environ.get("SKLEARN_RECSYS_DATA")):
        pytest.skip("set SKLEARN_RECSYS_DATA to a folder of public data sets")
    return Path(folder)
