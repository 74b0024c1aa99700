"""Let one text serve in a clone and on the site, where its names and examples become links."""

import json
import re
from collections import Counter
from pathlib import Path

from docutils import nodes
from sphinx.util.nodes import make_refnode

FIELDS = [
    *("serology", "hyperspectral", "imputation"),
    *("eeg", "decoding", "fmri", "connectomes", "spectra", "video", "longitudinal"),
]


def gallery_order(script):
    """Put real data first, then the other fields, and then the examples of single options."""
    name = Path(script).stem
    return FIELDS.index(name) if name in FIELDS else len(FIELDS), name


def _read(file):
    return file.read_text("utf-8")


def start_with_readme(app, page, source):
    """The site opens with the README and the extras. Its menus replace the table of pages."""
    if page == "index":
        readme = _read(app.srcdir.parent / "README.md").partition("## Manual")[0]
        extras = re.search(r"(?m)^\| extra .*\n(\|.*\n)+", _read(app.srcdir / "install.md"))[0]
        readme = readme.replace("## Run", f"{extras}\n## Run", 1)
        source[0] = readme.replace("](docs/", "](").replace("](exam", "](../exam") + source[0]


def point_at_built_pages(app, page, source):
    """In a clone a page links to a script, and on the site to what that script showed."""
    source[0] = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](generated/gallery/\1.rst)", source[0])
    source[0] = source[0].replace("](../examples)", "](generated/gallery/index.rst)")
    source[0] = source[0].replace("](tutorial.py)", "](generated/tutorial/tutorial.rst)")


def link_public_names(app, tree, page):
    """Link `compare`, `plot.edges` or `TangentSpace()` to its page of the reference."""
    found = app.env.domains["py"].objects
    entries = {name: entry for name, entry in found.items() if not entry.aliased}
    counts = Counter(name.rpartition(".")[2] for name in entries)
    spellings = {}
    for name, entry in entries.items():
        last = name.rpartition(".")[2]
        if entry.objtype in ("class", "function", "exception"):
            spellings[name] = spellings[name.removeprefix("multiway.")] = entry
            # A plain word, such as `norm` or `path`, is more often a parameter.
            if counts[last] == 1 and not (last.islower() and last.isalpha()):
                spellings[last] = entry
    for code in list(tree.findall(nodes.literal)):
        entry = spellings.get(code.astext().partition("(")[0])
        if entry and entry.docname != page and isinstance(code.parent, nodes.paragraph):
            link = make_refnode(app.builder, page, entry.docname, None, code.deepcopy())
            code.replace_self(link)


def plain_notebooks(app):
    """A downloaded notebook has no site around it, so a link to a page becomes its text."""
    for file in app.srcdir.glob("generated/*/*.ipynb"):
        notebook = json.loads(_read(file))
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                text = re.sub(
                    r":(?:doc|download):`([^`<]+?)\s*<[^`]+>`", r"\1", "".join(cell["source"])
                )
                cell["source"] = re.sub(r"(?m)::$", ":", text)
        file.write_text(json.dumps(notebook, indent=1), "utf-8")


def setup(app):
    # The gallery writes its notebooks at the default priority, 500.
    app.connect("builder-inited", plain_notebooks, priority=600)
    app.connect("source-read", start_with_readme)
    app.connect("source-read", point_at_built_pages)
    app.connect("doctree-resolved", link_public_names)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
