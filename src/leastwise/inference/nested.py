"""The deviances of a likelihood model's leading terms, which are fitted only if they are wanted."""

from collections.abc import Callable
from typing import Any

from leastwise.core.errors import InputError
from leastwise.core.types import Vector


class NestedDeviances:
    """It holds the training rows until it is called. A copy or a file never gets those."""

    def __init__(
        self, compute: Callable[[], Vector] | None = None, is_cheap: bool = False,
        found: Vector | None = None,
    ) -> None:  # fmt: skip
        self._compute = compute
        self._is_cheap = is_cheap
        self._found = found

    def __call__(self) -> Vector:
        if self._found is None and self._compute is not None:
            self._found = self._compute()
            self._compute = None
        if self._found is None:
            raise InputError(
                "Sequential tests refit the leading terms, and this model no longer has its rows. "
                "Fit it again, and ask for them before you save or copy it."
            )
        return self._found

    def to_keep(self) -> Vector | None:
        """Give the deviances if they are known, or cost little to find."""
        try:
            return self() if self._is_cheap else self._found
        except InputError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return NestedDeviances, (None, False, self.to_keep())
