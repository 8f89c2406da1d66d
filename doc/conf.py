"""Build the manual with `sphinx-build -W doc build/manual`, after installing the `doc` extra.

Equations are plain text, so the pages need no script from the network, and read well as Markdown.
"""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

import sklearn_recsys

project = "sklearn_recsys"
release = sklearn_recsys.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
smartquotes = False  # default="auto" has to stay Python
default_role = "literal"
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False
# A regressor inherits `predict_proba`, but its instances lack it. For a Recommender's methods and
# for `partial_fit`, that depends on the parameters, so they stay listed.
autosummary_context = {
    "absent": {
        name: [
            method for method in dir(cls) if method != "partial_fit" and not hasattr(cls(), method)
        ]
        for name, cls in vars(sklearn_recsys).items()
        if isinstance(cls, type) and name != "Recommender"
    }
}
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"(?<!recommend_films)\.py$",  # that one would download MovieLens
    "download_all_examples": False,
    "write_computation_times": False,
}


def shorten_score(app: Sphinx, what: str, name: str, item: Any, options: Any, lines: list) -> None:
    """scikit-learn's text for `score` needs MathJax, and cites labels in its own manual."""
    if name.endswith(".score") and item.__module__ == "sklearn.base":
        measure = "accuracy" if "Classifier" in item.__qualname__ else "R²"
        lines[:] = [f"Return the {measure} of `predict(X)` against y, as in scikit-learn."]


def link_public_names(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Lead from `FieldHasher`, wherever it is written, to its page."""
    entries = {
        name.rpartition(".")[2]: entry
        for name, entry in app.env.domains["py"].objects.items()
        if entry.objtype in ("class", "function") and ".dask." not in name  # `fit` is ambiguous
    }
    for literal in list(tree.findall(nodes.literal)):
        entry = entries.get(literal.astext())
        if entry and entry.docname != page and isinstance(literal.parent, nodes.paragraph):
            link = make_refnode(app.builder, page, entry.docname, None, literal.deepcopy())
            literal.replace_self(link)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", shorten_score)
    app.connect("doctree-resolved", link_public_names)
