"""Draws docs/performance.svg from the tables in docs/performance.md."""

import math
import re
from html import escape

from modules.core.paths import PACKAGE

DOCS = PACKAGE.parent / "docs"
# Work | ours | against | times as fast | ...
_ROW = re.compile(
    r"^\| ([^|]+) \| [^|]+ \| ([^|]+?) [\d.]+(?: s)? \| \*\*([\d.]+)\*\*", re.MULTILINE
)
_EVEN, _DOUBLING, _STEP = 500, 50, 24


def main() -> None:
    rows = _ROW.findall((DOCS / "performance.md").read_text("utf-8"))
    height = _STEP * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" '
        'font-family="sans-serif" font-size="12"><title>Times as fast</title>',
        f'<rect width="900" height="{height}" fill="white"/>',
        f'<text x="{_EVEN}" y="18" font-weight="bold">Times as fast (logarithmic)</text>',
    ]
    for number, (work, against, times) in enumerate(rows, start=1):
        y, end = _STEP * number + 6, _EVEN + _DOUBLING * math.log2(float(times))
        left, width = min(end, _EVEN), abs(end - _EVEN)
        colour = "#4f46e5" if end >= _EVEN else "#b45309"
        label = escape(f"{work}, against {against}".replace("`", ""))
        parts += [
            f'<text x="{_EVEN - 20}" y="{y + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{left:.1f}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>',
            f'<text x="{left + width + 6:.1f}" y="{y + 12}">{times}</text>',
        ]
    parts.append(f'<path d="M{_EVEN} {_STEP}V{height - _STEP // 2}" stroke="#555"/></svg>\n')
    (DOCS / "performance.svg").write_text("\n".join(parts), "utf-8")


if __name__ == "__main__":
    main()
