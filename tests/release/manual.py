"""The code blocks of the README and the docs."""

import re

from tests.running import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, *pages):
    texts = (page.read_text() for page in map(ROOT.joinpath, pages or PAGES))
    return [b for text in texts for b in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]
