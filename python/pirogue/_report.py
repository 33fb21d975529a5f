from __future__ import annotations

import html
import json
from typing import Any

from pirogue import _core


class Report:
    """What each rank of a program holds, and what moves between them. A notebook draws it."""

    def __init__(self, core: _core.ShardedProgram) -> None:
        self._core = core

    @property
    def bytes_received(self) -> list[int]:
        """By rank, what it receives in a run. A move in a branch or a loop counts once."""
        return self._core.bytes_received()

    def explanation(self) -> str:
        """Why each move is there, as `pir-opt --explain` says it."""
        return self._core.explanation()

    def json(self) -> Any:
        """The fields of `pir-opt --report json --explain`."""
        return json.loads(self._core.report_json())

    def html(self) -> str:
        """The page of `pir-opt --report html`."""
        return self._core.report_html()

    def __repr__(self) -> str:
        return self._core.report_text()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and script from the notebook's.
        style = "width: 100%; height: 36em; border: 0; resize: vertical"
        return (
            f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
        )
