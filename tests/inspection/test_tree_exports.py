import ast
import itertools
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import sklearn_recsys as sr
from sklearn_recsys.inspection import export_graphviz, export_text, plot_tree

from support import WHOLE_ROW_TREES

ODD_NAMES = ['say "hi"', "<b>a</b>", "$x^$", "a\\nb\\N\\", "R&amp;D", "größe {1|2}", "it's"]


def table(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n_rows))
    kind = rng.choice(["a", "b, c", "it's", "{}", "d: e", f"only{seed}"], n_rows)
    y = (x + (kind > "c") + rng.normal(size=n_rows) > 0.5).astype(int)
    X = pd.DataFrame({"x": x, "z": 1 + np.round(3 * z) * 2.0**-52, "kind": kind})
    return X.mask(rng.random(X.shape) < 0.1), y


def select(X, rule, known):
    """The rows that a rule selects, as a reader would take it."""
    if found := re.fullmatch(r"(.*?) (not )?in (\{.*\})( or missing)? \[(low|high) .*\]", rule):
        subject, negated, members, or_missing, _ = found.groups()
        values, members = X[subject.strip("()").split(", ")], ast.literal_eval(members)
        cells = values.astype(object).where(values.notna(), None).itertuples(index=False)
        is_listed = pd.Series([(c if len(c) > 1 else c[0]) in members for c in cells])
        assert not (or_missing and None in members)
        return ~is_listed if negated else is_listed
    name, test = rule.split(" ", 1)
    column = X[name]
    is_unknown = column.isna() if name != "kind" else ~column.isin(known)
    if test.startswith("is "):
        return ~is_unknown if test == "is not missing" else is_unknown
    sign, value, extra = re.fullmatch(
        r"(<=|>|=|in|not in) (.*?)( or missing| or unknown)?", test
    ).groups()
    value = ast.literal_eval(value)
    tests = {"<=": column.le, ">": column.gt, "=": column.eq, "in": column.isin}
    selected = ~column.isin(value) if sign == "not in" else tests[sign](value)
    return selected | (is_unknown & bool(extra))


def leaves_by_rules(text, X, known):
    leaves, path = np.full(len(X), -1), [np.ones(len(X), bool)]
    for line in text.split("\n\n")[0].splitlines():
        bars, rule, node = re.fullmatch(r"([| ]*)(.*?)(?:: \S+ \(node (\d+),.*)?", line).groups()
        del path[len(bars) // 4 + 1 :]
        path.append(path[-1] & select(X, rule, known).to_numpy())
        if node:
            assert (leaves[path[-1]] == -1).all()
            leaves[path[-1]] = int(node)
    return leaves


@pytest.mark.parametrize("model", [*WHOLE_ROW_TREES, sr.C45Classifier(pruning=None)], ids=repr)
def test_rules_select_exactly_the_rows_of_the_tree(model):
    X, y = table(0)
    model, rows = clone(model).fit(X, y), pd.concat([X, table(1)[0]], ignore_index=True)
    known, index = X["kind"].dropna(), 2 * hasattr(model, "n_estimators")
    text = export_text(model, tree_index=index)
    edges = np.array(re.findall(r"x <= ([-\d.e]+)", text), float)
    rows.loc[400 : 399 + 2 * len(edges), "x"] = np.append(edges, np.nextafter(edges, np.inf))
    if isinstance(model, sr.C45Classifier):
        assert text.endswith("goes down every branch, by the branches' weights.")
        rows = rows[rows["kind"].isin(known)].dropna()
    expected = model.apply(rows).reshape(len(rows), -1)[:, index]
    assert len(set(expected)) > 4
    assert_array_equal(leaves_by_rules(text, rows, known), expected)


def id_log(seed, n_classes=0, n_rows=6000):
    """Ids with gaps. Their means, counts and a cross all matter. Some are of one seed only."""
    rng = np.random.default_rng(seed)
    user, hour = (60 * rng.random(n_rows) ** 2).astype(int), rng.integers(6, size=n_rows)
    y = np.random.default_rng(0).normal(size=(60, 6))[user, hour] + user % 3 + 2 * (user > 30)
    names = np.array([f"u'{i}" if i % 20 else f"only {seed}, {i}" for i in range(60)])[user]
    X = pd.DataFrame({"user": names, "hour": np.where(hour, hour + 9 * seed * (hour == 5), np.nan)})
    X.loc[user == 1, "user"] = None
    return X, np.digitize(y, [1, 2.5][: n_classes - 1]) if n_classes else y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_rules_on_target_statistics_select_exactly_the_rows_of_the_tree(n_classes):
    kind = sr.SecondOrderBoostingClassifier if n_classes else sr.GBDTRegressor
    model = kind(
        n_estimators=2, max_leaf_nodes=24, learning_rate=0.7, max_crosses=1, random_state=0
    )
    model.fit(*id_log(0, n_classes))
    rows = pd.concat([id_log(0)[0], id_log(1)[0]]).drop_duplicates(ignore_index=True)
    texts = []
    for index, expected in enumerate(model.apply(rows).T):
        texts.append(export_text(model, tree_index=index))
        assert_array_equal(leaves_by_rules(texts[-1], rows, []), expected)
    mean = "share of one class" if n_classes > 2 else "mean target"
    rarer = [] if n_classes else ["user in {", "[low count]"]
    for words in "(user, hour) not in {(", "None", f"[high {mean}]", *rarer:
        assert words in "".join(texts)


def test_shortened_rules_on_statistics_keep_the_place_of_missing_values():
    X, y = (part[:450] for part in id_log(0))  # too few rows a user for sets of users
    model = sr.GBDTRegressor(n_estimators=1, max_crosses=0, random_state=0).fit(X, y)
    whole, short = (export_text(model, max_categories=n).splitlines() for n in (None, 1))
    assert any("None" in line for line in whole)
    for line, shortened in zip(whole, short, strict=True):
        assert ("None" in line) == ("None" in shortened)
        if members := re.search(r"\{.*\}", line):
            n_more = len(ast.literal_eval(members[0])) - 1
            assert (f", and {n_more} more}}" in shortened) == (n_more > 0)
    names = {"feature_names": ["who", "when"], "max_depth": 1}
    assert "who in {" in export_graphviz(model, **names)
    assert "who " in plot_tree(model, ax=Figure().subplots(), **names).texts[1].get_text()


def test_text_with_names_and_limits():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 0], [1, 1]]), [0, 1, 2, 2, 2]
    model = sr.CARTTree().fit(X, y)
    assert export_text(model, feature_names=["new\nline", "b"], class_names=list("pqr")) == (
        "'new\\nline' <= 0.5\n"
        "|   b <= 0.5: p (node 3, 100% of 1)\n"
        "|   b > 0.5 or missing: q (node 4, 100% of 1)\n"
        "'new\\nline' > 0.5 or missing: r (node 2, 100% of 3)"
    )
    assert export_text(model, max_depth=1).startswith("x0 <= 0.5: ... (node 1, 50% of 2)\nx0 >")
    assert export_text(sr.CARTRegressor().fit([[1], [1]], [2, 3])) == (
        "all rows: 2.5 (node 0, weight 2)"
    )
    model = sr.CARTTree().fit([{"c": c} for c in "abcdefg"], [0, 0, 0, 1, 1, 1, 1])
    assert "c in {'a', and 2 more}: 0" in export_text(model, max_categories=1)


def odd_model(name):
    X = pd.DataFrame({name: [name, "other", "other"]})
    return sr.CARTTree().fit(X, [name, "plain", "plain"])


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("name", ODD_NAMES)
def test_graphviz_draws_names_as_text(name):
    source = export_graphviz(odd_model(name)).encode()
    svg = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True).stdout
    lines = [item.text for item in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert f"predicts {name}" in lines
    assert f"{name} in {{{name!r}}}" in " ".join(lines)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_matplotlib_draws_names_as_text(name, tmp_path):
    ax = plot_tree(odd_model(name), ax=Figure().subplots())
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "tree.svg")
    texts = ElementTree.parse(tmp_path / "tree.svg").findall(".//{*}text")
    assert f"predicts {name}" in [item.text for item in texts]


@pytest.mark.parametrize("model", [sr.C45Classifier(), sr.GBDT(n_estimators=1)], ids=repr)
@pytest.mark.parametrize("has_axes", [False, True])
def test_boxes_stay_apart_and_inside(model, has_axes):
    plt.switch_backend("agg")
    ax = plt.figure(figsize=(9, 5)).subplots() if has_axes else None
    ax = plot_tree(clone(model).fit(*table(0)), max_depth=3, ax=ax)
    ax.figure.canvas.draw()
    boxes = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    plt.close(ax.figure)
    (lines,) = ax.collections
    assert len(lines.get_segments()) + 1 == sum("node" in t.get_text() for t in ax.texts) > 5
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


@pytest.mark.parametrize("export", [export_text, export_graphviz, plot_tree])
def test_bad_arguments_are_named(export):
    model = sr.CARTTree().fit([[0], [1]], [0, 1])
    with pytest.raises(NotFittedError):
        export(sr.CARTTree())
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        export(make_pipeline(model))
    for name, value in [
        ("tree_index", 1),
        ("feature_names", "a"),
        ("class_names", ["one"]),
        ("max_depth", -1),
        ("max_categories", 0),
    ]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            export(model, **{name: value})


def test_a_huge_picture_is_refused():
    model = sr.CARTRegressor().fit(np.arange(1500)[:, None], np.arange(1500))
    with pytest.raises(ValueError, match="2,999 boxes"):
        plot_tree(model)
