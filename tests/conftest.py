import os
from pathlib import Path

import pytest

# Without it, check_estimator skips its array API check. SciPy reads it on import.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
# Test processes share the cores, and a thread that spins would hold up the others.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

IS_STRICT = os.environ.get("SKLEARN_RECSYS_STRICT") == "1"
DATA = os.environ.get("SKLEARN_RECSYS_DATA")
NO_DATA = "set SKLEARN_RECSYS_DATA to a folder of public data sets"
# In a strict run, such as that of .ci/run, a test that skips for any other reason fails.
ALLOWED_SKIPS = [
    "needs Linux",  # reads /proc
    "sends a POSIX signal",  # not on Windows
    # skl2onnx follows each release of scikit-learn some time later, and CI takes the latest.
    "skl2onnx cannot be imported beside this scikit-learn",
    "could not import 'skl2onnx': cannot import name",
    *([] if DATA else [NO_DATA]),  # the data sets may not be redistributed
]


def fail_if_skipped(report):
    if IS_STRICT and report.skipped:
        path, line, reason = report.longrepr
        if not reason.removeprefix("Skipped: ").startswith(tuple(ALLOWED_SKIPS)):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: {reason}\nThat is not in conftest.ALLOWED_SKIPS."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A whole file skips while it is collected."""
    return fail_if_skipped((yield))


@pytest.fixture
def real_data():
    """The folder of public data sets, which may not be copied into the project."""
    if not DATA:
        pytest.skip(NO_DATA)
    if not Path(DATA).is_dir():
        pytest.fail(f"SKLEARN_RECSYS_DATA is {DATA}, which is not a folder.")
    return Path(DATA)
