import contextlib
import gzip
import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from helpers import quick
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")

ROWS = [
    ["size", "town", "price"],
    ["1.5", "Köln", "10"],
    ["", "Bath", "1200"],
    ["0.25", "", "30"],
    ["4.0", "Bath", "7"],
]
EXPECTED = pd.DataFrame(
    {
        "size": [1.5, np.nan, 0.25, 4],
        "town": ["Köln", "Bath", np.nan, "Bath"],
        "price": [10, 1200, 30, 7],
    }
)


def text(separator=",", end="\n", change=str, rows=ROWS):
    return "".join(separator.join(map(change, row)) + end for row in rows)


VARIANTS = {
    "clean": text(),
    "bom and crlf": "\ufeff" + text(end="\r\n"),
    "tabs": text("\t"),
    "decimal commas": text(";", change=lambda cell: cell.replace(".", ",")),
    "both marks": text(";", change=lambda cell: cell.replace(".", ",").replace("1200", "1.200")),
    "title": "House prices, 2024\n\n" + text(),
    "padded title": "House prices,,\n,,\n" + text(),
    "empty rows": text(end="\n\n,,\n"),
    "trailing separators": text(end=",\n"),
    "one trailing separator": text().replace("30\n", "30,,\n"),
    "spaces": text(change=lambda cell: f" {cell} "),
    "quotes": text(", ", change=lambda cell: f'"{cell}"'),
    "missing": text().replace(",Bath,1200", "N/A,Bath,1200").replace(",,", ",null,"),
    "dash": text().replace(",Bath,1200", "-,Bath,1200"),
    "index": text(rows=[[str(k or ""), *row] for k, row in enumerate(ROWS)]),
    "row names": text(rows=[ROWS[0], *([f"r{k}", *row] for k, row in enumerate(ROWS[1:]))]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_equals_the_clean_one(variant, tmp_path):
    (tmp_path / "data.csv").write_bytes(VARIANTS[variant].encode())
    pd.testing.assert_frame_equal(lw.read_table(tmp_path / "data.csv"), EXPECTED)


def test_every_format_gives_the_same_table(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text().encode()))
    (tmp_path / "a.txt").write_bytes(text().encode("cp1252"))
    EXPECTED.to_parquet(tmp_path / "a.parquet")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("notes").write(0, 0, "nothing")
        sheet = book.add_worksheet("sales")
        sheet.write(0, 1, "A title")
        for i, row in enumerate([ROWS[0], *EXPECTED.astype(object).fillna("").to_numpy()]):
            sheet.write_row(i + 2, 1, row)
    options = {
        "a.csv.gz": {},
        "a.parquet": {},
        "a.txt": {"encoding": "cp1252"},
        "a.xlsx": {"sheet": "sales"},
    }
    for name, chosen in options.items():
        pd.testing.assert_frame_equal(lw.read_table(tmp_path / name, **chosen), EXPECTED)
    with pytest.raises(lw.InputError, match="encoding="):
        lw.read_table(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        ('a,b\n"1,234",1\n5,2\n', "'1,234' at row 2.*decimal=", {"decimal": "."}, [1234, 5]),
        ('a,b\n"1,234",1\n5,2\n', "ambiguous", {"decimal": ","}, [1.234, 5]),
        (
            "a,a\n1,2\n",
            "duplicate name 'a'.*rename_duplicates=True",
            {"rename_duplicates": True},
            [1],
        ),
        ("a,b\nAa,1\naa,2\naa,3\n", "'Aa', 'aa'.*case=", {"case": "fold"}, ["aa"] * 3),
        ("a,b\n1,1\n\n12 kg,2\n3,3\n", "row 4 has '12 kg'", {"factor": "a"}, ["1", "12 kg", "3"]),
        ("a,b\n1,1\nn/a?,2\n3,3\n", r"row 3 has 'n/a\?'.*na=", {"na": ["n/a?"]}, [1, 3]),
        ("a,b\n1,2\n3\n4,5\n", "Row 3 has 1 cells", None, None),
        ("1,2\n3,4\n", "Add a header", None, None),
        ("a,b\n", "no rows", None, None),
        ("", "empty", None, None),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    content, message, options, values, tmp_path
):
    (tmp_path / "data.csv").write_text(content)
    with pytest.raises(lw.InputError, match=message):
        lw.read_table(tmp_path / "data.csv")
    if options:
        assert lw.read_table(tmp_path / "data.csv", **options)["a"].dropna().tolist() == values


def test_standard_input_and_an_unused_bad_column(cli):
    content = "x,junk,y\n1,1,3\n2,2,5.1\n3,3 kg,7\n4,4,9\n"
    result = cli("fit", "-", "--target", "y", "--drop", "junk", "--json", stdin=content)
    assert json.loads(result.out)["coefficients"]["x"] == pytest.approx(1.99)


def test_limits_are_refused_before_anything_is_built():
    frame = pd.DataFrame({name: np.arange(3000) % 1500 for name in "abc"}).assign(
        y=np.arange(3000.0)
    )
    with pytest.raises(lw.InputError, match=r"'C\(a\):C\(b\):C\(c\)' has too many combinations"):
        lw.fit("y ~ C(a):C(b):C(c)", frame)


PIECES = [
    *',;\t"\n\r -.%$#(x',
    "\n",
    "1",
    "2,5",
    "1.234",
    "NA",
    "a",
    "A",
    "é",
    "true",
    "1e999",
    "\0",
    "2024-01-02",
]


@settings(quick, max_examples=400)
@given(st.sampled_from(["", "a,b\n", "a;b\n1;2\n"]), st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_a_table_or_our_error(tmp_path_factory, header, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes((header + "".join(pieces)).encode())
    with contextlib.suppress(lw.InputError):
        assert len(lw.read_table(path)) > 0
