"""Checks that each relative link in the given Markdown pages names a file and a heading that exist.

Usage: check_links.py PAGE...
"""

import re
import sys
from pathlib import Path


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    """The anchors of the page's headings, as GitHub spells them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", without_code):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page}: the link to {link} is broken"


sys.exit("\n".join(fault for page in sys.argv[1:] for fault in broken_links(Path(page))) or None)
