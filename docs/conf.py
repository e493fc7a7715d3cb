"""Sphinx settings."""

from sklearn_tdsv import __version__

project = "sklearn-tdsv"
release = __version__
copyright = "the sklearn-tdsv developers"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
extensions += ["sphinx_gallery.gen_gallery"]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": ".",
    "ignore_pattern": "example_data",
    "download_all_examples": False,
    "abort_on_example_error": True,
    "min_reported_time": 3600,
}
default_role = "code"
myst_heading_anchors = 2
numpydoc_show_class_members = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,tuple,ValueError"}
templates_path = ["_templates"]
exclude_patterns = ["_templates"]


def _skip(app, what, name, obj, skip, options):
    """Leave out scikit-learn's own methods, and attributes that the class docstring describes."""
    is_ours = str(getattr(obj, "__module__", "")).startswith("sklearn_tdsv")
    return True if not (is_ours and callable(obj)) else None


def setup(app):
    """Register the member filter."""
    app.connect("autodoc-skip-member", _skip)
