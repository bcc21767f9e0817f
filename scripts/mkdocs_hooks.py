"""Make a site of pages that are written for a git host.

The README becomes the first page, files that a page links to outside docs/ are copied in, and the Python reference is
made from the docstrings.
"""

import dataclasses
import html
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

import graphwright

ROOT = Path(__file__).resolve().parent.parent

_OWN_MEMBERS = "\n    options: {inherited_members: false}"
_MADE_FOR_YOU = "\n    options: {merge_init_into_class: false}"
_FIELDS = "\n\n| Field | Flag | Means |\n|---|---|---|\n" + "\n".join(
    f"| `{field.name}` | `{field.metadata['flag']}` | {html.escape(field.metadata['help'])} |"
    for field in dataclasses.fields(graphwright.TableOptions)
)
# In the order of use, each with what follows its name. Any other public names come last.
PYTHON_REFERENCE = {
    "Graph": _MADE_FOR_YOU,
    "TableOptions": _FIELDS,
    "estimator.NodeEstimator": "",
    "NodeClassifier": _OWN_MEMBERS,
    "NodeRegressor": _OWN_MEMBERS,
    "online.scorer.Scorer": _MADE_FOR_YOU,
    "online.explanation.Explanation": _MADE_FOR_YOU,
    "federated.FederatedEstimator": "",
    "FederatedClassifier": _OWN_MEMBERS,
    "FederatedRegressor": _OWN_MEMBERS,
    "consortium": "",
}
_INTRODUCTION = """# Python reference

[Commands and names](reference.md#python) lists what you can import from `graphwright`, and what keeps working in later
versions. `NodeEstimator` and `FederatedEstimator` hold what the classifiers and the regressors share. A fitted model
makes its `Scorer` and its `Explanation`."""


def python_reference() -> str:
    names = dict.fromkeys([*PYTHON_REFERENCE, *graphwright.__all__], "") | PYTHON_REFERENCE
    return "\n\n".join([_INTRODUCTION, *(f"::: graphwright.{name}{options}" for name, options in names.items())])


def on_files(files: Files, config: MkDocsConfig) -> Files:
    def relinked(text: str, folder: str) -> str:
        def link(found: re.Match[str]) -> str:
            path = posixpath.normpath(posixpath.join(folder, found[1]))
            if path.startswith("docs/") or not (ROOT / path).is_file():  # MkDocs reports what is missing
                return f"]({path.removeprefix('docs/')}"
            copy = f"files/{path}.txt"  # which a browser shows as it is
            if copy not in files.src_uris:
                files.append(File.generated(config, copy, abs_src_path=str(ROOT / path)))
            return f"]({copy}"

        return re.sub(r"\]\((?!https?:)([^)#]+)", link, text.replace("](../README.md", "](index.md"))

    for page in files.documentation_pages():
        page.content_string = relinked(page.content_string, "docs")
    made = {
        "index.md": relinked((ROOT / "README.md").read_text("utf-8"), "."),
        "python.md": python_reference(),
        "highlight.css": HtmlFormatter().get_style_defs(".highlight"),
    }
    for name, content in made.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_content(content: str, **_: object) -> str:
    """Drop the backslash that a git host needs before a bar in a table's code, and that Python-Markdown keeps."""
    return re.sub(r"<td.*?</td>", lambda cell: cell[0].replace("\\|", "|"), content)
