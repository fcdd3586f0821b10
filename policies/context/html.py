"""Turns a web page into the text that a reader would see."""

import re

MAX_TAGS = 20_000
"""The HTML5 algorithm is quadratic in nesting, so a page is read up to this many tags."""

_PAGE = re.compile(r"<!doctype html|<(?:html|head|body)[\s>]", re.I)
_FRAGMENT = re.compile(r"\s*<(?:div|p|table|ul|ol|section|article|main|span|h[1-6])[\s>]", re.I)
_FIRST_TAGS = re.compile(rf"(?:[^<]*+<){{{MAX_TAGS}}}")
_UNSEEN = "script, style, noscript, template, svg, iframe, nav, footer, [hidden], [aria-hidden=true]"
_BLOCKS = "p, div, br, li, tr, pre, section, article, header, title, dt, dd, blockquote, h1, h2, h3, h4, h5, h6"


def is_html(text: str) -> bool:
    """A page may follow a few lines of status or headers. Source code that mentions a tag is no page."""
    opening = _PAGE.search(text, 0, 1000)
    return bool(_FRAGMENT.match(text) or (opening and text[: opening.start()].rstrip(" \ufeff")[-1:] in "\n>"))


def page_text(html: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    beginning = _FIRST_TAGS.match(html)
    page = LexborHTMLParser((html[: beginning.end() - 1] if beginning else html).encode(errors="replace"))
    for node in reversed(page.css(_UNSEEN)):
        node.decompose()
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    for node in page.css("td, th"):
        node.insert_after(" | ")
    for node in page.css("a[href]"):  # An agent that browses needs to know where a link leads.
        target = node.attributes.get("href") or ""
        if 0 < len(target) <= 200 and not target.startswith(("#", "javascript:", "data:")):
            node.insert_after(f" ({target})")
    lines = (" ".join(line.split()) for line in (page.root.text() if page.root else "").split("\n"))
    return "\n".join(filter(None, lines)) + ("\n[… the rest of the page was not read …]" if beginning else "")
