from typing import Literal


class Error(Exception):
    """Every failure of the library. Its text reads "location: cause"."""

    kind: Literal["bad_input", "run_failed"]
    """Whether a file, program, annotation, array or call is at fault, or the work could not be done."""
    location: str
    """A file and line, or an op of an imported model. It is empty if there is no such place."""

    def __init__(
        self, message: str, kind: Literal["bad_input", "run_failed"] = "bad_input", location: str = ""
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.location = location


Error.__module__ = "pirogue"  # as tracebacks name it
