"""Sphinx configuration."""

import sksva

project = "sksva"
release = sksva.__version__
copyright = "2026, the sksva developers"
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.viewcode",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
# Inherited docstrings link to scikit-learn's own manual.
suppress_warnings = ["ref.ref"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"quickstart\.py",
    "download_all_examples": False,
}
