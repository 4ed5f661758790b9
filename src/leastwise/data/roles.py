"""Which columns of a frame played which part in a fit."""

from dataclasses import dataclass
from typing import Any

from leastwise.data.frames import require_columns, require_frame
from leastwise.data.variables import Variable


@dataclass(frozen=True)
class Roles:
    """Empty for a fit to X and y. A fit by name knows its response and its weights."""

    response: Variable | None = None
    weights: str | None = None
    decimal_comma: bool = False
    """Whether its file had decimal commas. Then 1.200 in another file is in doubt."""

    def target(self, data: Any, y: Any = None) -> Any:
        """Give y, or else the response as computed from a frame."""
        if y is not None or self.response is None:
            return y
        frame = require_frame(data)
        require_columns(frame, self.response.sources)
        return self.response.evaluate(frame)
