"""Reads the README and the pages in docs/, for the tests that hold them to the product."""

import re
import shlex
from collections import Counter
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


@cache
def _tokens(page):
    """A page is a path, or a name in docs/."""
    return MarkdownIt("commonmark").enable("table").parse((DOCS / page).read_text(encoding="utf-8"))


def _inline(page, *kinds):
    return [child for token in _tokens(page) for child in token.children or [] if child.type in kinds]


def blocks(page, language):
    return [token.content for token in _tokens(page) if token.type == "fence" and token.info == language]


def _spans(page):
    return [token.content for token in _inline(page, "code_inline")]


def _arguments(lines):
    """What follows the word evaltrack, which may come after a launcher such as torchrun."""
    split = [shlex.split(line, comments=True) for line in lines if re.search(r"(^|\s)evaltrack\s", line)]
    return [words[words.index("evaltrack") + 1 :] for words in split if "evaltrack" in words[:-1]]


def commands(page):
    """The arguments of each command in the page's shell blocks, with the variables that its text defines filled in."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for name, value in re.findall(r'^(\w+)="(.*)"$', "\n".join([*_spans(page), script]), re.MULTILINE):
        script = script.replace(f"${name}", value)
    return _arguments(script.splitlines())


def mentions(page):
    """The same for commands in running text, which need not be whole."""
    return _arguments(_spans(page))


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in _inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    slugs = Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}
