"""Makes cases with the Paddle of this interpreter.

usage: python -m paddle_cases SUITE FOLDER NAME...   (for the suite `published`, a NAME is a model's folder)
With no arguments, lists the small programs.
"""

import shutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from . import (  # noqa: F401 (they register)
    programs,
    published,
    small_formulas,
    small_networks,
    small_ops,
    small_rarer,
    vision,
)
from .case import Run, save_runs

MAKERS: dict[str, Callable[[str, Path], list[Run]]] = {
    "programs": programs.make,
    "published": lambda name, folder: published.make(Path(name), folder),
    "vision": vision.make,
}


def main() -> int:
    if len(sys.argv) == 1:
        print(*programs.PROGRAMS)
        return 0
    suite, root, *names = sys.argv[1:]
    failures = 0
    for name in names:
        folder = Path(root) / Path(name).name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            save_runs(folder, MAKERS[suite](name, folder))
        except Exception:  # the other cases are still worth making
            (folder / "error.txt").write_text(traceback.format_exc())
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
