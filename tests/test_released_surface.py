from pathlib import Path

from surface import surface


def test_nothing_that_was_released_has_disappeared():
    released = Path(__file__).with_name("released-surface.txt").read_text().splitlines()
    today = set(surface())
    assert len(released) > 2000
    assert [line for line in released if line not in today] == []
