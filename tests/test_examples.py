import doctest
import gzip
import re
import runpy
import sys
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn

from sklearn_recsys.datasets import make_clicks
from sklearn_recsys.metrics import calibration_ratio, normalized_entropy

from support import SKLEARN

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}
# The others have tests of their own, those of switching.md in test_recipes.py.
GUIDES = [page for page in BLOCKS if not page.startswith(("tutorial-", "switching.", "dask."))]


@pytest.fixture
def quickstart(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["quickstart.py", *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / "quickstart.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def log():
    frame, clicked = make_clicks(3000, as_frame=True, random_state=0)
    frame.insert(0, "clicked", clicked)
    return frame


def test_quickstart_beats_the_base_rate(quickstart):
    printed = quickstart()
    assert "synthetic" in printed
    loss, base = re.search(r"log loss +(\S+) \(base rate: (\S+)\)", printed).groups()
    assert float(loss) < 0.95 * float(base)


def test_quickstart_reads_a_log_however_it_is_saved(quickstart, log, tmp_path):
    log.to_csv(tmp_path / "clean.csv", index=False)
    expected = quickstart(tmp_path / "clean.csv")
    for name, frame, options in [
        ("excel.csv", log, {"sep": ";", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("packed.tsv.gz", log, {"sep": "\t"}),
        ("label_last.csv", log.iloc[:, ::-1].astype({"clicked": bool}), {}),
    ]:
        frame.to_csv(tmp_path / name, index=False, **options)
        assert quickstart(tmp_path / name) == expected
    log.to_csv(tmp_path / "criteo.tsv", sep="\t", index=False, header=False)
    assert "rows      3,000" in quickstart(tmp_path / "criteo.tsv")


def test_quickstart_points_out_decimal_commas(quickstart, log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    with pytest.warns(UserWarning, match="separators among its numbers"):
        quickstart(tmp_path / "log.csv")


def test_quickstart_names_a_bad_label(quickstart, log, tmp_path, capsys):
    log.loc[2500, "clicked"] = 7
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(SystemExit):
        quickstart(tmp_path / "log.csv")
    assert "row 2501 is '7'" in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("plot_*.py")), ids=lambda path: path.stem)
def test_plot_draws_something(path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    runpy.run_path(str(path), run_name="__main__")
    assert all(axes.has_data() for axes in plt.gcf().axes)
    assert plt.gcf().axes
    plt.close("all")


@pytest.fixture
def readers_files(log, tmp_path, monkeypatch):
    """Work in a folder that has the files which the manual names."""
    monkeypatch.chdir(tmp_path)
    log.to_csv("clicks.tsv", sep="\t", index=False)
    Path("clicks").mkdir()
    log.to_parquet("clicks/0.parquet")
    users, films = np.nonzero(np.random.default_rng(0).random((20, 60)) < 0.3)
    ratings = pd.DataFrame({"user": 190 + users, "film": films, "rating": 1 + films % 5})
    ratings.to_csv("ratings.csv", index=False)
    pd.DataFrame({"film": range(60), "genre": ["war", "noir"] * 30}).to_csv(
        "films.csv", index=False
    )
    Path("train.svm.gz").write_bytes(gzip.compress(b"1 3:1\n-1 5:1\n"))
    Path("ranking.txt").write_text("2 qid:1 3:1\n0 qid:1 5:1\n")
    Path("train.vw").write_text("1 2 |ad shoes\n-1 |ad loans\n")
    Path("train.ffm").write_text("1 0:3:1 1:7:1\n0 0:4:1 1:7:1\n")


def run_page(blocks, names):
    plt.switch_backend("agg")
    with sklearn.config_context():
        for block in blocks:
            if "sklearn.callback" in block:
                pytest.importorskip("sklearn.callback")
            if "import skl2onnx" in block and SKLEARN >= (1, 10):
                pytest.skip("skl2onnx cannot be imported beside this scikit-learn")
            exec(block, names)
    plt.close("all")


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.filterwarnings("error:Scoring failed")
@pytest.mark.parametrize("page", GUIDES)
def test_the_code_of_a_page_runs(page, readers_files):
    run_page(BLOCKS[page], {})


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run a tutorial in an empty folder, where it must not warn, and return its names."""

    def run(topic, picture):
        monkeypatch.chdir(tmp_path)
        names = {}
        with warnings.catch_warnings(action="error", category=UserWarning):
            run_page(BLOCKS[f"tutorial-{topic}.md"], names)
        assert plt.imread(picture).shape == plt.imread(ROOT / "doc/pictures" / picture).shape
        return SimpleNamespace(**names)

    return run


def test_the_click_tutorial_calibrates_and_serves(follow):
    made = follow("clicks", "calibration.png")
    whole, sampled, repaired = (
        calibration_ratio(made.y_test, model.predict_proba(made.X_test)[:, 1])
        for model in (made.model, made.sampled, made.repaired)
    )
    assert normalized_entropy(made.y_test, made.chances) < 0.88
    assert (whole, repaired) == pytest.approx((1, 1), abs=0.08)
    assert sampled > 1.8
    assert made.probabilities == pytest.approx(made.served.predict_proba(made.request), abs=1e-6)


def test_the_purchase_tutorial_beats_the_best_sellers(follow):
    made = follow("purchases", "lists.png")
    recall = made.report.loc["recall"]
    assert 5 * recall["best sellers"] < recall["neighbors"] < recall["two stages"]
    assert set(made.aisle[made.items]) <= set(made.aisle[made.bought].value_counts().index[:2])


def test_the_stream_tutorial_forgets_and_resumes(follow):
    made = follow("stream", "forgetting.png")
    never_forgets, forgets = made.losses[24:].mean()
    assert forgets < 0.98 * never_forgets
    Path("state.joblib").unlink()
    made.run(last_hour=48)
    unbroken = joblib.load("served.joblib")
    assert np.array_equal(unbroken[-1].coef_, made.served[-1].coef_)


def test_the_dask_page_runs_on_a_local_cluster(readers_files, log):
    distributed, names = pytest.importorskip("distributed"), {}
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **local) as cluster:
        ours = f'Client("{cluster.scheduler_address}")'
        run_page([re.sub(r"Client\(.*\)", ours, block) for block in BLOCKS["dask.md"]], names)
        names["client"].close()
    assert pd.read_parquet("scored")["p"].corr(log["clicked"]) > 0.2


@pytest.mark.parametrize("name", ["fit", "predict", "predict_proba"])
def test_a_dask_docstring_example_holds(name, monkeypatch):
    text = getattr(pytest.importorskip("sklearn_recsys.dask"), name).__doc__
    in_threads = partial(sys.modules["distributed"].Client, processes=False, protocol="tcp")
    monkeypatch.setattr("distributed.Client", in_threads)  # processes take seconds to start
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
