"""usage: python -m paddle_cases.enumerate FOLDER

Makes a case there for each of calls.py's, each in a process of its own:
examples change Paddle's settings, and some crash.
"""

import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

from . import calls
from .case import save_runs

SECONDS_FOR_A_CASE = 20


def make_case(root: Path, name: str) -> None:
    folder = root / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.chdir(folder)
    try:
        save_runs(folder, calls.make(name, folder))
    except Exception:  # Paddle raises every kind
        (folder / "error.txt").write_text(traceback.format_exc())


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    # What the first export loads is then loaded for all.
    make_case(root, "paddle.abs")
    for name in sys.argv[2:] or calls.public_calls():
        if os.fork() == 0:
            signal.alarm(SECONDS_FOR_A_CASE)
            make_case(root, name)
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main()
