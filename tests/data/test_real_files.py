"""Files in which a value could be lost or changed without a word."""

import datetime
import gzip
import json
import os
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from helpers import assert_close, noticed, survey

import leastwise as lw
from leastwise.data.streams.tables import TableStream

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
frame = survey()


def written(tmp_path, lines, name="a.csv"):
    (tmp_path / name).write_text("\n".join([*lines, ""]))
    return tmp_path / name


@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("strays", [[0], [400], [400, 401], [3, 700], [998]], ids=str)
def test_a_stray_quote_names_its_row(column, strays, tmp_path):
    def line(note, x, y):
        return ",".join(np.roll([note, x, y], column))

    rows = [line('"5 inch' if i in strays else "a", i, 2 * i) for i in range(1000)]
    path = written(tmp_path, [line("note", "x", "y"), *rows])
    for read in (lambda: lw.read_table(path), lambda: lw.fit_stream("y ~ x", path)):
        with pytest.raises(lw.InputError, match=f"Row {strays[0] + 2} opens a quote"):
            read()


def test_cells_of_several_lines_and_long_cells_are_kept(tmp_path):
    notes = [
        "12 High St\nBath, Somerset, UK",
        "one\n\ntwo, three\nfour",
        'a 5" nail',
        "w" * 300_000,
    ]
    table = pd.DataFrame({"x": [1, 2, 3, 5], "y": [2, 4, 6, 10], "note": notes})
    table.to_csv(tmp_path / "a.csv", index=False)
    assert lw.read_table(tmp_path / "a.csv")["note"].tolist() == notes
    assert lw.fit_stream("y ~ x", tmp_path / "a.csv").coef_ == pytest.approx([2])


def workbook(tmp_path, rows, edit=None):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        hidden, chart = book.add_worksheet("lists"), book.add_chartsheet("chart")
        sheet = book.add_worksheet("sales")
        hidden.write_column(0, 0, ["code", 1, 2])
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
        line = book.add_chart({"type": "line"})
        line.add_series({"values": "=sales!$B$2:$B$3"})
        chart.set_chart(line)
        sheet.activate()
        hidden.hide()
        if edit:
            edit(book, sheet)
    return tmp_path / "a.xlsx"


def test_what_a_spreadsheet_has_typed_is_not_guessed_again(tmp_path):
    rows = [
        ["x", "codes", "zip", "mixed"],
        [1.125, "1,5", "01234", 1.125],
        [2.125, "2,5", "98765", "2,5"],
    ]
    for options in ({}, {"decimal": ","}):
        table, said = noticed(lambda: lw.read_table(workbook(tmp_path, rows), **options))  # noqa: B023
        assert table.to_dict("list") == {
            "x": [1.125, 2.125],
            "codes": [1.5, 2.5],
            "zip": ["01234", "98765"],
            "mixed": [1.125, 2.5],
        }
        assert not said
    assert list(lw.read_table(tmp_path / "a.xlsx", sheet="lists")) == ["code"]


def test_merged_labels_errors_and_durations(tmp_path, cli):
    def edit(book, sheet):
        sheet.merge_range(1, 0, 3, 0, "north")
        sheet.merge_range(4, 0, 6, 0, "south")
        sheet.write_formula(2, 2, "=1/0", None, "#DIV/0!")
        sheet.write_formula(3, 2, "=NA()", None, "#N/A")
        for i in range(1, 7):
            hours = book.add_format({"num_format": "[h]:mm:ss" if i % 2 else "h:mm"})
            sheet.write_datetime(i, 3, datetime.timedelta(hours=i), hours)

    path = workbook(
        tmp_path, [["region", "y", "rate", "wait"], *([None, i, i * i] for i in range(6))], edit
    )
    with pytest.raises(lw.InputError, match=r"'rate'.*row 3 has '#DIV/0!'"):
        lw.read_table(path)
    table = lw.read_table(path, na=["#DIV/0!"])
    assert table["region"].tolist() == ["north"] * 3 + ["south"] * 3
    assert table["rate"].isna().tolist() == [False, True, True, False, False, False]
    assert table["wait"].dt.total_seconds().tolist() == [3600 * i for i in range(1, 7)]
    assert "  wait " in cli("fit", path, "--target", "y", "--drop", "rate").out


@pytest.mark.parametrize("first", [1790000000000000000, 2**63 + 5, 10**22])
@pytest.mark.parametrize("stream", [(), ("--stream",)])
def test_long_integers_stay_distinct_beside_a_gap(first, stream, tmp_path, cli):
    users = [None, *(first + i % 40 for i in range(119))]
    lines = [f"{user or ''},{x},{y}" for user, x, y in zip(users, frame.dose, frame.y, strict=True)]
    paths = [written(tmp_path, ["user,dose,y", *lines])]
    if first < 2**64:
        column = pa.array(users, pa.uint64())
        paths.append(tmp_path / "a.parquet")
        pa.parquet.write_table(
            pa.table({"user": column, "dose": frame.dose, "y": frame.y}), paths[1]
        )
    expected = lw.fit("y ~ dose", frame[1:].assign(user=np.arange(119) % 40), clusters="user")
    for path in paths:
        assert lw.read_table(path)["user"].nunique() == 40
        out = cli("fit", path, "--target", "y", "--cluster", "user", "--json", *stream).out
        assert_close(list(json.loads(out)["std_errors"].values()), expected.coef_table().std_error)


def test_a_stored_index_is_a_predictor_only_by_name(tmp_path, cli):
    import dask.dataframe as dd

    dd.from_pandas(frame[["dose", "y"]], 2).to_parquet(tmp_path / "parts")
    assert lw.fit_stream("y ~ .", tmp_path / "parts").coef_names_ == ["dose"]
    for k, indexed in enumerate(
        [frame.set_index("age"), frame.drop(columns="age").rename_axis("age")]
    ):
        path = tmp_path / f"{k}.parquet"
        indexed[["dose", "y"]].to_parquet(path, row_group_size=50)
        assert lw.fit_stream("y ~ .", path).coef_names_ == ["dose"]
        assert "'age' as its index" in cli("fit", path, "--target", "y").err
        expected = lw.fit("y ~ age", indexed.reset_index())
        assert_close(lw.fit_stream("y ~ age", path).coef_, expected.coef_)


@pytest.mark.parametrize(("a", "b"), [("{}%", "{}"), ("${}", "¥{}"), ("{}", "{} %")])
def test_the_files_of_a_stream_share_their_units(a, b, tmp_path):
    for name, cell in ("a.csv", a), ("b.csv", b):
        written(tmp_path, ["x,y", *(f"{cell.format(k)},{k}" for k in range(1, 3000))], name)
    with pytest.raises(lw.InputError, match=r"column 'x' have .* one unit"):
        lw.fit_stream("y ~ x", tmp_path)


@pytest.mark.parametrize("change", ["grows", "shrinks", "is replaced"])
def test_a_file_that_changes_between_passes_is_refused(change, tmp_path, monkeypatch):
    path, one_pass = tmp_path / "a.csv", TableStream.reduce
    frame.to_csv(path, index=False)

    def reduce(*arguments):
        total = one_pass(*arguments)
        new = {"grows": pd.concat([frame, frame[:1]]), "shrinks": frame[1:]}.get(
            change, frame[::-1]
        )
        new.to_csv(tmp_path / "new", index=False)
        os.replace(tmp_path / "new", path)
        return total

    monkeypatch.setattr(TableStream, "reduce", reduce)
    with pytest.raises(lw.InputError, match="changed"):
        lw.fit_stream("y ~ dose", path, lw.LinearRegression(cov_type="HC1"))


def test_skipped_files_get_a_notice(tmp_path):
    (tmp_path / "year=2020").mkdir()
    (tmp_path / "year=2020" / "A.CSV.GZ").write_bytes(
        gzip.compress(frame.to_csv(index=False).encode())
    )
    frame.to_csv(tmp_path / "year=2020" / "b.csv.xz", index=False)
    model, said = noticed(lambda: lw.fit_stream("y ~ dose", tmp_path))
    assert_close(model.coef_, lw.fit("y ~ dose", frame).coef_)
    assert "b.csv.xz" in said


SPACED = pd.DataFrame(
    {
        "x": [1.5, -20.25, np.nan, 4],
        "town": ["New York", "Bath", "Rome", "Bath"],
        "y": [1, 22, 333, 4],
    }
)
LAYOUTS = {
    "R": '"x" "town" "y"\n"1" 1.5 "New York" 1\n"2" -20.25 "Bath" 22\n'
    '"3" NA "Rome" 333\n"4" 4 "Bath" 4\n',
    "aligned": '     x  town         y\n   1.5  "New York"   1\n-20.25  Bath        22 \n'
    '    NA  Rome       333\n     4  Bath         4\n',
    "mixed": 'x\ttown y\r\n1.5 "New York"\t1\r\n-20.25\t Bath 22\r\nNA Rome 333\r\n4\tBath\t4\r\n',
    "decimal commas": 'x town y\n1,5 "New York" 1\n-20,25 Bath 22\nNA Rome 333\n4,0 Bath 4\n',
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_separated_by_spaces(layout, tmp_path):
    (tmp_path / "a.txt").write_bytes(LAYOUTS[layout].encode())
    pd.testing.assert_frame_equal(lw.read_table(tmp_path / "a.txt"), SPACED)
    assert_close(lw.fit_stream("y ~ x", tmp_path / "a.txt").coef_, lw.fit("y ~ x", SPACED).coef_)


def test_spaces_within_cells_do_not_split_them(tmp_path):
    for lines in (
        ["name", "Ann Lee", "Bo Kim"],
        ["a b,c d", "x 1,y 2", "z 3,w 4"],
        ["a b\tc", "x 1\t2", "y 2\t3"],
    ):
        table = lw.read_table(written(tmp_path, lines))
        assert list(table) == lines[0].replace("\t", ",").split(",")


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt"])
def test_statistical_files_keep_their_value_labels(suffix, tmp_path):
    coded = pd.DataFrame(
        {"grade": [2.0, 1, 3, np.nan], "age": [30.0, 99, 41, 52], "town": ["a", "", "b", "a"]}
    )
    labels = {"grade": {1: "low", 2: "mid", 3: "high"}, "age": {99: "refused"}}
    path = tmp_path / f"a.{suffix}"
    if suffix == "xpt":  # this format has no labels
        pyreadstat.write_xport(coded, path)
    else:
        getattr(pyreadstat, f"write_{suffix}")(coded, path, variable_value_labels=labels)
    table, said = noticed(lambda: lw.read_table(path))
    assert table["age"].tolist() == coded["age"].tolist()
    assert table["town"].isna().tolist() == [False, True, False, False]
    if suffix != "xpt":
        assert table["grade"].cat.categories.tolist() == ["low", "mid", "high"]
        assert table["grade"].cat.codes.tolist() == [1, 0, 2, -1]
        assert "99 ('refused')" in said
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(lw.InputError, match="Cannot read"):
        lw.read_table(path)


def recast(table, kind):
    arrow = pa.table(table)
    text = [pa.field(f.name, kind) if "string" in str(f.type) else f for f in arrow.schema]
    return arrow.cast(pa.schema(text))


BACKENDS = {
    "nullable": lambda table: table.convert_dtypes(),
    "pyarrow": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda table: table.astype({"site": object, "smoker": object}),
    "polars": pl.from_pandas,
    "view": lambda table: recast(table, pa.string_view()),
    "dictionary": lambda table: recast(table, pa.dictionary(pa.int8(), pa.string())),
    "backed view": lambda table: BACKENDS["view"](table).to_pandas(types_mapper=pd.ArrowDtype),
    "backed dictionary": lambda table: BACKENDS["dictionary"](table).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_dtype_backend_gives_the_same_answers(backend):
    plain = frame.assign(
        customer_id=range(120), flag=frame.noise > 0, site=frame.site.mask(frame.index == 3),
        visits=(frame.dose // 2).mask(frame.index == 5),
    )  # fmt: skip
    other = BACKENDS[backend](plain)
    for formula, estimator, options in [
        ("y", None, {}),
        (
            "y ~ log(dose) * site + C(visits) + I(age > 40)",
            lw.Lasso(0.01),
            {"weights": "customer_id"},
        ),
        ("y ~ visits + site", None, {"missing": "keep", "clusters": "smoker"}),
        ("smoker ~ dose + flag + site", lw.Logistic(), {"missing": "impute"}),
    ]:
        expected, found = (lw.fit(formula, each, estimator, **options) for each in (plain, other))
        assert found.coef_names_ == expected.coef_names_
        assert_close(found.coef_, expected.coef_)
        assert (found.predict(other[6:]) == found.predict(plain[6:])).all()
    assert_close(lw.fit_stream("y", [other[:50], other[50:]]).coef_, lw.fit("y", plain).coef_)
    losses = (lw.compare(each, "y", methods=["ols"]).table()["loss"] for each in (plain, other))
    assert_close(*losses)
    with pytest.raises(lw.InputError, match=r"missing value.*column 'site', at row 3"):
        lw.LinearRegression().fit(other, plain.y)


def test_an_open_document_sheet_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="{0}" office:{1}="{2}"/>'.format
    rows = [cell("string", "string-value", "dose"), *(cell("float", "value", k) for k in (1.5, 4))]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="one">{body}</table:table>')
    assert lw.read_table(tmp_path / "a.ods").to_dict("list") == {"dose": [1.5, 4.0]}
