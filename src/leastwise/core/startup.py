"""A quicker start. This module imports nothing heavy."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would spend a fifth of a large import finding nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # age the new objects, which spares them two collections
            gc.freeze()
            gc.unfreeze()
        if enabled:
            gc.enable()
