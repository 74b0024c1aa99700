"""The manual as a site. `make docs` builds it; whatever is generated goes to docs/generated."""

import shutil
import sys
import warnings
from pathlib import Path

import multiway

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_ext"))

import reference  # noqa: E402

project = "multiway"
version = release = multiway.__version__
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "myst_parser",
    "sphinx_gallery.gen_gallery",
    "links",
]
exclude_patterns = ["generated/workspace", "generated/tutorial/index.rst"]
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["colon_fence"]
highlight_language = "none"
# Typographic dashes would turn the flag --out into one that cannot be typed.
smartquotes = False

autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
autosummary_generate = False
numpydoc_show_class_members = False

# The library may have changed although an example has not, so nothing is kept.
shutil.rmtree(DOCS / "generated", ignore_errors=True)
reference.write(DOCS / "generated" / "reference")

# A script runs in its own folder, and the tutorial writes files. So a copy of it is run.
WORKSPACE = DOCS / "generated" / "workspace"
WORKSPACE.mkdir()
shutil.copy(DOCS / "tutorial.py", WORKSPACE)
(WORKSPACE / "GALLERY_HEADER.rst").write_text("Tutorial\n========\n")

# The gallery shows what an example warns of, but not the paths of the machine that built it.
warnings.formatwarning = lambda message, category, *_: f"{category.__name__}: {message}\n"
sphinx_gallery_conf = {
    "examples_dirs": ["../examples", "generated/workspace"],
    "gallery_dirs": ["generated/gallery", "generated/tutorial"],
    "filename_pattern": r"\.py$",
    "within_subsection_order": "links.gallery_order",
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "remove_config_comments": True,
    "show_signature": False,
    "write_computation_times": False,
    "min_reported_time": 3600,
}

html_theme = "pydata_sphinx_theme"
html_title = "multiway"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_search_scorer = str(DOCS / "_ext" / "scorer.js")
html_copy_source = html_show_copyright = html_use_index = html_domain_indices = False
html_sidebars = {"index": [], "install": [], "generated/tutorial/tutorial": []}
html_context = {"default_mode": "light"}
html_theme_options = {
    "navbar_align": "left",
    # Figures are drawn on white, so there is no dark mode.
    "navbar_end": [],
    # The pages of measurements need the width for their tables.
    "secondary_sidebar_items": {"**": ["page-toc"], "accuracy": [], "benchmarks": []},
    "footer_start": [],
    "footer_end": [],
}
