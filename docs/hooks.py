"""MkDocs hooks that keep the manual's links to the rest of the repository working in the site.

Each file or folder outside docs/ that a page links to becomes a page, and the link is pointed at
it. A link to something that does not exist is left alone, so that the strict build reports it.
"""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
_LANGUAGES = {".py": "python", ".ini": "ini", ".toml": "toml", ".yml": "yaml"}
# The catalogue quotes each case's symptom, so the sources would only repeat its search results.
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"
# An error's text is mostly common words, which long lists of layers would otherwise win.
_SEARCH_BOOSTS = {"failures.md": 4, "mutants.md": 0.1, "sweep.md": 0.1, "compatibility.md": 0.3}

#: The file or folder behind each page that these hooks have added, by the page's path in the site.
_origins: dict[str, Path] = {}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    _origins.clear()
    waiting = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
    for page in DOCS.glob("*.md"):
        waiting += _linked_paths(page.read_text("utf-8"), DOCS)
    while waiting:
        path = waiting.pop()
        if DOCS in path.parents or _site_path(path) in _origins:
            continue
        _origins[_site_path(path)] = path
        markdown = _markdown(path)
        files.append(File.generated(config, _site_path(path), content=markdown))
        if _has_links(path):
            waiting += _linked_paths(markdown, _folder(path))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if page.file.src_uri in _SEARCH_BOOSTS:
        page.meta["search"] = {"boost": _SEARCH_BOOSTS[page.file.src_uri]}
    origin = _origins.get(page.file.src_uri, DOCS / page.file.src_uri)
    if not _has_links(origin):
        return markdown

    def redirect(link: re.Match[str]) -> str:
        target = (_folder(origin) / link.group()).resolve()
        if not target.exists():
            return link.group()
        return posixpath.relpath(_site_path(target), posixpath.dirname(page.file.src_uri) or ".")

    return _LINK.sub(redirect, markdown)


def _has_links(path: Path) -> bool:
    return path.is_dir() or path.suffix == ".md"


def _folder(path: Path) -> Path:
    """The folder from which the links on the page of `path` start."""
    return path if path.is_dir() else path.parent


def _linked_paths(markdown: str, folder: Path) -> list[Path]:
    targets = [(folder / link).resolve() for link in _LINK.findall(markdown)]
    return [target for target in targets if target.exists()]


def _site_path(path: Path) -> str:
    if DOCS in path.parents:
        return path.relative_to(DOCS).as_posix()
    if path == ROOT / "README.md":
        return "source/readme.md"
    if path.parent == ROOT and path.suffix == ".md":
        return path.name
    # MkDocs leaves out whatever starts with a dot, such as .github.
    return f"source/{path.relative_to(ROOT).as_posix().lstrip('.')}.md"


def _markdown(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text("utf-8")
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if _is_source(child))
        body = "\n".join(f"- [`{name}`]({name})" for name in names)
    else:
        body = f"``````{_LANGUAGES.get(path.suffix, 'text')}\n{path.read_text('utf-8')}\n``````"
    return f"{_NOT_SEARCHED}# `{path.relative_to(ROOT).as_posix()}`\n\n{body}\n"


def _is_source(path: Path) -> bool:
    """False for caches, baselines and what the examples write."""
    if path.name.startswith((".", "__")):
        return False
    if path.is_dir():
        return any(path.glob("*.py"))
    return path.suffix in _LANGUAGES
