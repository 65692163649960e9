"""Fails if an image in a Markdown file cannot be understood without sight. CONTRIBUTING.md has the rule.

Usage: check_images.py [FOLDER]
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ALT_TEXT = re.compile(r'(?:Text: ".+"\.|No text\.) Layout: \S.* Purpose: \S.*')
ALT_FORM = 'Text: "WORDS IN THE IMAGE". Layout: ... Purpose: ...'
LONG_DESCRIPTION = re.compile(r"Long description\b.*?:(?P<words>.*)", re.DOTALL)
FEWEST_WORDS = 20
SIMPLE = "<!-- simple image -->"
MARKDOWN = MarkdownIt("commonmark").enable("table")


@dataclass(frozen=True)
class Block:
    """A paragraph, heading, cell or piece of HTML. Code is none of these."""

    line: int
    source: str
    text: str
    alt_texts: list[str]


class Html(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.text = ""
        self.alt_texts: list[str] = []
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("img", "svg"):
            self.alt_texts.append(dict(attrs).get("alt" if tag == "img" else "aria-label") or "")

    def handle_data(self, data: str) -> None:
        self.text += data


def markup_of(token: Token) -> str:
    return MARKDOWN.renderer.render([token], MARKDOWN.options, {})  # type: ignore[no-any-return]


def blocks_of(markdown: str) -> Iterator[Block]:
    line = 1
    for token in MARKDOWN.parse(markdown):
        line = token.map[0] + 1 if token.map else line
        if token.type in ("inline", "html_block"):
            html = Html(markup_of(token))
            yield Block(line, token.content, html.text.strip(), html.alt_texts)


def describes(block: Block) -> bool:
    found = LONG_DESCRIPTION.match(block.text)
    return found is not None and len(found["words"].split()) >= FEWEST_WORDS


def faults_in(file: Path) -> Iterator[str]:
    blocks = list(blocks_of(file.read_text(encoding="utf-8")))
    for index, block in enumerate(blocks):
        place = f"{file}:{block.line}"
        for alt in block.alt_texts:
            if not alt.strip():
                yield f"{place}: an image has no alt text\n  Write: {ALT_FORM}"
            elif not ALT_TEXT.fullmatch(" ".join(alt.split())):
                yield f"{place}: the alt text is not in the form {ALT_FORM}"
        following = next((later for later in blocks[index + 1 :] if later.text or later.alt_texts), None)
        if block.alt_texts and SIMPLE not in block.source and not (following and describes(following)):
            yield (
                f"{place}: an image has no long description\n"
                f'  Follow it with a paragraph of at least {FEWEST_WORDS} words after "Long description:".\n'
                f"  If the alt text tells all, put {SIMPLE} after the image, on its line."
            )


def pages(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "build" and not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".md"))


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    files = list(pages(folder))
    if not files:
        sys.exit(f"{folder}: holds no Markdown files")
    sys.exit("\n".join(fault for file in files for fault in faults_in(file)) or None)


if __name__ == "__main__":
    main()
