"""Sphinx settings. Build with ``sphinx-build docs docs/_build``."""

project = "qiskit-adiabatic"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "figures/*", "**/.ipynb_checkpoints"]
html_theme = "furo"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "literal"
napoleon_use_ivar = True
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # The tests run the notebooks.
