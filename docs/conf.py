"""Sphinx's settings for the manual, which scripts/docs builds. The README is its front page."""

import inspect
import re
import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

import marginfit

project = "marginfit"
release = marginfit.__version__

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "site", "docs/_site"]
templates_path = [str(Path(__file__).with_name("_site"))]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

myst_enable_extensions = ["html_image"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only

add_module_names = False
autodoc_typehints = "none"  # the docstrings give the types, and the shapes too
default_role = "literal"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"marginfit {release}"
html_copy_source = False
html_show_copyright = False
html_use_index = False
html_math_renderer = "mathml"
html_static_path = ["_site/manual.css"]
html_css_files = ["manual.css"]

HIDDEN = re.compile(r"_.*|[gs]et_params|get_metadata_routing|set_output|set_\w+_request")


def list_pages(app, name, source):
    """The README's table of pages is the site's menu too."""
    if name == root_doc:
        pages = re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\.md\)", source[0])
        entries = "".join(f"{title} <{page}>\n" for title, page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n{entries}```\n"


def skip_member(app, what, name, member, skip, options):
    """Show methods and described properties. A class's own docstring lists its attributes."""
    is_described = isinstance(member, property) and member.__doc__
    is_shown = (is_described or inspect.isroutine(member)) and not HIDDEN.fullmatch(name)
    return skip or not is_shown


def shorten_inherited(app, what, name, member, options, lines):
    """Keep the summary of scikit-learn's docstrings, without its links to their own manual."""
    if (getattr(member, "__module__", None) or "").startswith("sklearn"):
        lines[:] = [re.sub(r":ref:`(.+?) <.+?>`", r"\1", line) for line in lines[:1]]


def write_formula(writer, node):
    """As MathML, which a browser draws with no script and no network."""
    mode = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=mode))
    raise nodes.SkipNode


def write_index(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("source-read", list_pages)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-docstring", shorten_inherited, priority=400)
    app.connect("build-finished", write_index)
