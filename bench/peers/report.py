"""Markdown tables, and their place in docs/performance.md."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .options import ROOT

PAGE = ROOT / "docs" / "performance.md"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are text, and the others figures."""
    rule = "|" + "---|" * labels + "---:|" * (len(header) - labels)
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (header, *rows)]
    return "\n".join([lines[0], rule, *lines[1:]])


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    decimals = sum(value < bound for bound in (99.95, 9.995, 0.9995, 0.09995))
    return f"{value:,.{decimals}f}"


def ratio(value: float) -> str:
    return f"{figure(value) if value >= 1 else format(value, '.2f')}×"


def record(section: str, text: str) -> None:
    start = f"<!-- peers: {section} -->"
    page, count = re.subn(
        f"{start}.*?<!-- end -->",
        lambda _: f"{start}\n{text}\n<!-- end -->",
        PAGE.read_text(),
        flags=re.DOTALL,
    )
    if count != 1:
        sys.exit(f"{PAGE} must have the line {start} once, and <!-- end --> after it")
    PAGE.write_text(page)


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), "unknown CPU"
    )
