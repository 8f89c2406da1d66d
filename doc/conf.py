"""Build the manual with `sphinx-build -W doc build/manual`, after installing the `doc` extra."""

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
html_show_copyright = False
default_role = "literal"
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "write_computation_times": False,
}
