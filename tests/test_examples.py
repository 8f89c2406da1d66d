import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from sklearn_recsys.datasets import make_clicks

EXAMPLES = Path(__file__).parent.parent / "examples"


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
