"""The commands `pir-run` and `pir-opt`, which the package carries."""

import os
import pathlib
import signal
import sys


def _become(tool: str) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the tool would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(pathlib.Path(__file__).with_name("bin") / tool, [tool, *sys.argv[1:]])


def pir_run() -> None:
    _become("pir-run")


def pir_opt() -> None:
    _become("pir-opt")
