"""However a table is saved, it is read as the same numbers, or refused with the cause."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import pickle
import re
import subprocess
import sys
import unicodedata
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fixtures.orchard import orchard, read
from numpy.testing import assert_allclose, assert_array_equal

from marginfit.io.data_files import delimited, source
from marginfit.io.data_files.folder.chunks import Folder
from marginfit.io.data_files.reader import ReadOptions, open_data
from marginfit.tables import limits

pytestmark = pytest.mark.filterwarnings("ignore::marginfit.tables.messages.DataWarning")

TREES = orchard()
CSV = TREES.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)


def text(frame=TREES, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def written(column, style):
    return TREES.assign(**{column: TREES[column].map(style, na_action="ignore")})


def workbook(*sheets, **options):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        for number, frame in enumerate(sheets):
            frame.to_excel(writer, sheet_name=f"s{number}", index=False, **options)
    return file.getvalue()


def with_line(number, line):
    lines = CSV.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


def swap_marks(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def binary(write):
    write(file := io.BytesIO())
    return file.getvalue()


def accounts(number, sign="US$"):
    return f" {sign}{number:,.2f} " if number >= 0 else f" {sign}({-number:,.2f})"


def aligned(line, number):
    """Runs of tabs and spaces that differ from line to line."""
    gaps = iter(np.resize(np.roll(["\t", "   ", " \t", "\t\t", " "], number), 6))
    return re.sub("[|]", lambda _: next(gaps), line)


VIEWS = pa.table(TREES).cast(
    pa.schema(
        (name, pa.float64() if k in (0, 2, 3) else pa.string_view()) for k, name in enumerate(TREES)
    )
)
QUOTED = text(sep="|", na_rep="NA").replace("Müller, plot ", "Müller").splitlines()
ARFF = """% A survey
@RELATION the orchard
@attribute tree integer
@attribute 'owner'  string
@ATTRIBUTE\tgirth\tINTEGER
@attribute frost real
@attribute soil { clay, 'limón', sand }
@attribute fenced{true,false}
@attribute bears {yes,no}
@data
""" + text(header=False, na_rep="?", quotechar="'")

R_TABLE = text(
    TREES.rename(index=str), index=True, index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC
)
NOTES = ["__________", "Source: Office of Trees, 2024", "1) provisional; may change"]

SAME = {
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "thousands commas": text(written("girth", "{:,}".format)),
    "thousands points": text(written("girth", swap_marks), sep=";", decimal=","),
    "thousands spaces": text(written("girth", lambda x: f"{x:,}".replace(",", "\xa0"))),
    "currency": text(written("girth", "${:,}".format)),
    "percent": text(written("frost", lambda x: f"{100 * x:.0f}%")),
    "minus sign": text(written("frost", lambda x: str(x).replace("-", "−"))),
    "negatives in brackets": text(written("frost", lambda x: f"({-x})" if x < 0 else x)),
    "exponents": text(float_format="%.8E"),
    "NA": text(na_rep="NA"),
    "padded n/a": text(na_rep=" n/a "),
    "everything quoted": text(quoting=csv.QUOTE_ALL),
    "a space after each comma": re.sub(r",(?! plot)", ", ", CSV),
    "aligned with spaces": text(sep=" ", na_rep="NA").replace('" ', '"   '),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r\n", 7),
    "no last line end": CSV.rstrip(),
    "a line break in a cell": CSV.replace("Müller, plot 0", "Müller,\nplot 0"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "cp1252": CSV.encode("cp1252"),
    "UTF-16 with no mark": CSV.encode("utf-16-le"),
    "UTF-16 with no mark, from a Cyrillic letter": CSV.replace("tree", "ид id").encode("utf-16-le"),
    "UTF-16 with tabs": text(sep="\t").encode("utf-16"),
    "accents apart, once": CSV.replace("ó", unicodedata.normalize("NFD", "ó"), 1),
    "title": f"Orchard survey, 2024\n\n{CSV}",
    "title padded by a spreadsheet": f"Orchard survey,,,,,,\n,,,,,,\n{CSV}",
    "title over semicolons": "Survey, 2024\n" + text(sep=";", decimal=","),
    "two header rows": f"Who,,What,,Where,Fence,Result\n{CSV}",
    "Excel's sep line": "sep=;\n" + text(sep=";"),
    "comments": f"# source: us\n# year: 2024\n{CSV}",
    "empty lines": "\n\n" + with_line(9, "") + "\n\n",
    "a line of spaces": with_line(9, "   "),
    "bare separators": with_line(9, ",,,,,,") + ",,,,,,\n" * 3,
    "a separator ends each line": CSV.replace("\n", ",\n"),
    "a separator ends each row only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas' index": text(index=True),
    "R's row names": R_TABLE,
    "R's row names, as words": re.sub(r'\n"(\d)', r'\n"tree \1', R_TABLE),
    "a separator ends the header only": HEADER + ",\n" + BODY,
    "two separators end each row": HEADER + "\n" + BODY.replace("\n", ",,\n"),
    "a separator ends some rows": HEADER + "\n" + BODY.replace("\n", ",\n", 20),
    "footnotes": CSV + "\n".join(["", *NOTES]),
    "footnotes below semicolons": text(sep=";", decimal=",") + "\n".join(NOTES),
    "footnotes below tabs": text(sep="\t") + "\n".join(NOTES),
    "footnotes below spaces": text(sep=" ", na_rep="NA") + "\n".join(NOTES),
    "footnotes padded by a spreadsheet": CSV + ",,,,,,\nSource: our survey,,,,,,\n,,,,,,\n",
    "footnotes in xlsx": workbook(pd.concat([TREES, pd.DataFrame({"tree": [None, *NOTES]})])),
    "JSON lines": TREES.to_json(orient="records", lines=True),
    "JSON lines without the missing keys": TREES.to_json(orient="records", lines=True)
    .replace('"frost":null,', "")
    .replace("\n", "\r\n\r\n")
    .encode("utf-8-sig"),
    "Stata 114": binary(lambda file: TREES.to_stata(file, write_index=False)),
    "Stata 118, with value labels": binary(
        lambda file: TREES.astype({"soil": "category"}).to_stata(file, version=118)
    ),
    "header in capitals": HEADER.upper().replace(",", " ,") + "\n" + BODY,
    "header that starts like a bitmap": CSV.replace("tree", "BMI", 1),
    "labels in other case": CSV.replace(",yes", ", YES ", 9).replace(",clay", ",Clay", 5),
    "gzip": gzip.compress(CSV.encode()),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "header that starts like Parquet": CSV.replace("tree", "PAR1", 1),
    "accounts": text(written("frost", accounts)),
    "currency after the number": text(
        written("girth", lambda x: f"{swap_marks(x)} EUR"), sep=";", decimal=","
    ),
    "one percentage": text(written("frost", lambda x: f"{100 * x:.0f}%" if x > 6 else x)),
    "aligned with tabs and spaces": "\n".join(map(aligned, QUOTED, range(len(QUOTED)))),
    "aligned with spaces, and one tab": "\n".join(
        "\t".join(line.rsplit("|", 1)).replace("|", "   ") for line in QUOTED
    ),
    "ARFF": ARFF,
    "Feather": binary(TREES.to_feather),
    "Feather from polars": binary(pl.from_pandas(TREES).write_ipc),
    "Arrow stream": binary(pl.from_pandas(TREES).write_ipc_stream),
    "Parquet with string views": binary(lambda file: pq.write_table(VIEWS, file)),
    "Parquet with an index": TREES.set_axis(np.arange(120) % 7).to_parquet(),
    "Parquet with a named index": TREES.assign(k=np.arange(120) % 7)
    .set_index(["k", "tree"])
    .to_parquet(),
    "xlsx": workbook(TREES),
    "xlsx, offset, after notes": workbook(TREES[["soil"]][:2], TREES, startrow=2, startcol=1),
    "xlsx beside a code book as wide": workbook(
        pd.DataFrame([TREES.dtypes.astype(str).tolist()]), TREES
    ),
    "xlsx with numbers as text": workbook(written("girth", str)),
    "Parquet": TREES.to_parquet(),
    "Parquet with types": TREES.assign(
        soil=TREES.soil.astype("category"), fenced=TREES.fenced == "true"
    ).to_parquet(),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="table [1]*.dat"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def cells(path):
    with open_data(path, ReadOptions()) as file:
        return pa.concat_tables(rows.cells for rows in file.batches()).to_pydict()


def assert_is_the_orchard(data):
    codes = [np.unique(TREES[name], return_inverse=True)[1] for name in ("soil", "fenced")]
    assert_allclose(data.X, np.column_stack([TREES.girth, TREES.frost, *codes]), rtol=1e-14)
    assert data.schema.levels[2] == ("clay", "limón", "sand")
    assert data.target.labels == ("no", "yes")
    assert_array_equal(data.y, TREES.bears == "yes")


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_data(save, form):
    assert_is_the_orchard(read(save(SAME[form]), target="bears"))


@pytest.mark.parametrize("form", [name for name in SAME if name != "two header rows"])
def test_the_header_is_found_without_knowing_the_target(save, form):
    assert_is_the_orchard(read(save(SAME[form])))


@pytest.mark.parametrize(
    "content",
    [BODY, BODY.replace("\n", ",\n"), "Survey\n" + BODY, text(sep=";", decimal=",", header=False)],
    ids=["plain", "trailing separator", "title", "decimal commas"],
)
def test_no_header(save, content):
    data = read(save(content))
    assert_is_the_orchard(data)
    assert data.schema.columns == ("column3", "column4", "column5", "column6")


def test_a_first_row_with_gaps_is_still_a_row(save):
    data = read(save("?,,,a\n" + "1.5,2,3,b\n2.5,1,5,a\n" * 3))
    assert len(data) == 7
    assert np.isnan(data.X[0]).all()


def test_a_table_of_words_only(save):
    body = TREES[["soil", "fenced", "bears"]]
    assert read(save(text(body))).schema.columns == ("soil", "fenced")
    assert len(read(save(text(body, header=False)))) == len(TREES)


def test_a_header_of_years_is_known_by_its_target(save):
    years = TREES[["girth", "frost", "bears"]].set_axis(["2019", "2020", "bears"], axis=1)
    assert read(save(text(years)), target="bears").schema.columns == ("2019", "2020")
    assert read(save(text(years)), ReadOptions(header=True)).schema.columns == ("2019", "2020")


def test_all_decimal_commas_do_not_pass_for_separators(save):
    data = read(save("a;b\n" + "".join(f"{k},5;{k * k},25\n" for k in range(30))))
    assert_array_equal(data.X[:, 0], np.arange(30) + 0.5)


def test_a_lone_column_is_not_split_at_its_commas(save):
    with open_data(save("girth\n2,5\n3,25\n"), ReadOptions(), ["girth"]) as file:
        assert next(file.batches()).cells.to_pydict() == {"girth": ["2,5", "3,25"]}


def test_times_of_day_do_not_pass_for_libsvm(save):
    data = read(save("".join(f"{k * k}\t{k % 3}:30\t{k % 2}\n" for k in range(30))))
    assert data.schema.columns == ("column1", "column2")


def test_another_code_page_is_announced_and_can_be_named(save):
    path = save(CSV.replace("limón", "ил").replace("ü", "u").encode("cp1251"))
    with pytest.warns(UserWarning, match="--encoding"):
        read(path)
    assert "ил" in read(path, ReadOptions(encoding="cp1251")).schema.levels[2]


@pytest.mark.filterwarnings("error")
def test_plain_ascii_draws_no_warning(save):
    assert len(read(save(CSV.replace("ü", "u").replace("ó", "o")))) == len(TREES)


THOUSANDS = "a;b\n" + "".join(f"1.{100 + 7 * k};{k % 2}\n" for k in range(30))
REFUSED = {
    "short row": (with_line(50, "1,2,3"), r"line 50: '1,2,3' has 3 of the table's 7 fields"),
    "one row without its last field": (with_line(50, "1,a,2,3,clay,true"), "line 50: .* has 6 of"),
    "rows without a middle field": (CSV.replace(",clay", ""), "has 6 of the table's 7"),
    "a note among the rows": (with_line(50, "Second plot"), "line 50: 'Second plot'"),
    "a last row of one number": (CSV + "1234", "line 122: '1234'"),
    "header without its last name": (CSV.replace(",bears", ""), "header .* 6 names.* 7 fields"),
    "quoted header without its last name": (
        text(quoting=csv.QUOTE_ALL).replace(',"bears"', ""),
        "6 names",
    ),
    "quoted header without its last name, over categories": (
        text(TREES.iloc[:, 4:].assign(n=1), quoting=csv.QUOTE_NONNUMERIC).replace(',"n"', ""),
        "3 names",
    ),
    "a title longer than the rows": ("Trees, by us, 2024\n" + "1,2\n" * 9, "3 names.*\n.*--skip"),
    "row names that may be a column": (text(index=True, index_label=False), "as in R, add one"),
    "a comma in a name": (CSV.replace("girth", "girth, mm"), "8 names, and its rows have 7"),
    "two sheets with one header": (workbook(TREES[:9], TREES), "'s0', 's1'. Name one with --sheet"),
    "cut JSON lines": (SAME["JSON lines"][:-9], "line 120, is not one whole JSON object"),
    "a JSON array": (TREES.to_json(orient="records"), "line 1, is not one whole JSON object"),
    "cut Stata": (SAME["Stata 114"][:-400], "damaged"),
    "SPSS": (b"$FL2@(#) IBM SPSS STATISTICS" + bytes(99), "is an SPSS file. Save it as"),
    "xpt version 8": (b"HEADER RECORD*******LIBV8   HEADER RECORD", "Save it as version 5"),
    "cut SAS": (bytes(12) + b"\xc2\xea\x81\x60" + bytes(99), "truncated SAS"),
    "long last row": (CSV + "1,2,3,4,5,6,7,8\n", r"line 122: .* has 8 of"),
    "cut off": (CSV[: CSV.rindex("plot") + 12], r"line 121"),
    "open quote": (
        with_line(119, '1,a,2,3,clay,true,"no').replace('"Müller, plot 11', "x"),
        "line 119",
    ),
    "stray word": (
        with_line(9, "") + "1,a,tall,3,clay,true,no\n",
        "'tall' in column 'girth', line 123",
    ),
    "spreadsheet error": (
        with_line(4, "1,a,2,#DIV/0!,clay,true,no"),
        "'#DIV/0!' in column 'frost', line 4",
    ),
    "infinity": (with_line(4, "1,a,inf,2,clay,true,no"), "'inf' in column 'girth', line 4"),
    "the other decimal mark": (with_line(4, '1,a,2,"2,5",clay,true,no'), "'2,5' in column 'frost'"),
    "header again": (with_line(60, HEADER), "'tree' in column 'tree', line 60"),
    "units": (
        text(written("girth", "{} mm".format)),
        r"mm' in column 'girth', line 2.*text attached",
    ),
    "totals": (
        CSV + f",,{TREES.girth.sum()},{TREES.frost.sum()},,,no\n",
        "line 122, holds the totals",
    ),
    "stray word in a sheet": (workbook(TREES.replace({TREES.girth[5]: "x"}), startrow=2), "row 9"),
    "thousands or decimal point": (THOUSANDS, r"'1.100' .* may mark decimals or thousands"),
    "thousands or decimal comma": (THOUSANDS.replace(".", ","), r"'1,100' .* may mark decimals"),
    "empty": ("", "holds no rows"),
    "header only": (HEADER, "holds no rows"),
    "cut gzip": (gzip.compress(CSV.encode())[:-40], "truncated compressed"),
    "cut xz": (lzma.compress(CSV.encode())[:-40], "truncated compressed"),
    "scrambled bz2": (bz2.compress(CSV.encode())[:60] + bytes(900), "truncated compressed"),
    "cut Feather": (binary(TREES.to_feather)[:-40], "truncated Feather"),
    "short ARFF row": (ARFF + "1,2\n", "line 131, is not valid ARFF"),
    "undeclared ARFF value": (ARFF.replace(",clay,", ",peat,"), "bad nominal value"),
    "dollars and euros": (
        text(written("girth", "${}".format)).replace("$", "€", 1),
        "'€.*' in column 'girth', line 2",
    ),
    "cut Parquet": (TREES.to_parquet()[:-40], "truncated Parquet"),
    "cut xlsx": (workbook(TREES)[:-400], "damaged"),
    "binary": (bytes(range(256)) * 9, "--encoding"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_fault_is_named(save, fault):
    content, cause = REFUSED[fault]
    with pytest.raises(ValueError, match=cause):
        read(save(content))


@pytest.mark.parametrize(("mark", "first"), [(".", 1.1), (",", 1100.0)])
def test_the_user_settles_an_ambiguous_mark(save, mark, first):
    assert read(save(THOUSANDS), ReadOptions(decimal=mark)).X[0, 0] == first


def test_skip_delimiter_and_sheet_override_the_guesses(save):
    layout = ReadOptions(delimiter="^", skip=2)
    assert_is_the_orchard(read(save("a^b^c^d^e^f^g\n1^2^3^4^5^6^7\n" + text(sep="^")), layout))
    book = save(workbook(orchard(200, seed=1), TREES))
    assert_is_the_orchard(read(book, ReadOptions(sheet="s1")))
    with pytest.raises(ValueError, match=r"no sheet 'x'. Its sheets are 's0', 's1'"):
        read(book, ReadOptions(sheet="x"))


def test_rows_and_lines_are_counted_across_blocks(save, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(delimited, "_CELLS_PER_BLOCK", 100)
    path = save(with_line(40, "\n" + ",,,,,,\n" * 200) + ",,,,,,\n" * 200)
    with open_data(path, ReadOptions()) as file:
        batches = list(file.batches())
        assert len(batches) > 5
        assert_array_equal(np.concatenate([rows.positions for rows in batches]), range(320))
        assert batches[-1].locate(319) == "line 323"


def test_a_character_at_the_end_of_the_sample_does_not_change_the_encoding(save, monkeypatch):
    monkeypatch.setattr(source, "_HEAD_BYTES", CSV.encode().index("ó".encode()) + 1)
    assert_is_the_orchard(read(save(CSV)))


@pytest.mark.parametrize("content", ["a,é\n1,2\n", "p,q\n€5,£6\n", "±§¶°,²³\n1,2\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
def test_a_tiny_file_is_decoded(save, content, encoding):
    with (
        source.open_source(save(content.encode(encoding)), ReadOptions()) as file,
        file.with_encoding().text() as decoded,
    ):
        assert decoded.read() == content


def test_a_name_does_not_make_a_file_compressed(save):
    assert_is_the_orchard(read(save(CSV, "trees.csv.gz")))


def test_spaces_within_the_cells_of_a_tab_separated_file_stay(save):
    rows = "".join(f"New York\t{k + 1} {100 + k}\t{k % 2}\n" for k in range(30))
    data = read(save("home town\tnet pay\tleft\n" + rows), numeric=["net pay"])
    assert_array_equal(data.X[:2, 0], [1100, 2101])


def stray_quotes(delimiter, column, end="\n", cells=lambda k: [str(k * k), str(k % 2)]):
    records = [[*cells(k)[:column], "fine", *cells(k)[column:]] for k in range(30)]
    records[4][column], records[19][column] = '"new', 'dent2"'
    return end.join(map(delimiter.join, [["a", "b", "c"], *records]))


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(("column", "end"), [(0, "\n"), (1, "\r\n"), (2, "\r")])
def test_a_stray_quote_loses_no_row(save, delimiter, column, end):
    path = save(stray_quotes(delimiter, column, end))
    with pytest.raises(ValueError, match=r"line 6: a quotation mark joins.*\n.*--no-quotes"):
        read(path)
    for quotes, rows in [(False, 30), (True, 15)]:
        with open_data(path, ReadOptions(quotes=quotes)) as file:
            assert sum(map(len, file.batches())) == rows


def test_a_stray_quote_in_the_header_stops(save):
    content = stray_quotes(",", 1).replace('"new', "new").replace("a,b", 'a,"b')
    with pytest.raises(ValueError, match="line 1: a quotation mark joins"):
        read(save(content))


def word(k):
    return "".join(np.random.default_rng(k).choice(list("abcdefghij"), 6))


OTHER_COLUMNS = {
    "categories": lambda k: "xyz"[k % 3],
    "sorted categories": lambda k: "ham" if k < 150 else "spam",
    "names": word,
    "codes": "r{}".format,
}


@pytest.mark.parametrize("other", OTHER_COLUMNS)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("opens", "closes"), [(4, 5), (4, 19), (200, 201), (140, 290)])
def test_a_stray_quote_among_words_only_stops(save, other, order, opens, closes):
    records = [[OTHER_COLUMNS[other](k), f"{word(k)} {word(k + 1)}"] for k in range(300)]
    records[opens][1], records[closes][1] = '"as new', 'a 2" dent'
    content = "\n".join(",".join(record[::order]) for record in [["a", "b"], *records])
    with pytest.raises(ValueError, match=f"line {opens + 2}: a quotation mark joins"):
        cells(save(content))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("other", OTHER_COLUMNS)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("review", ["Good\nfast, cheap", "Well, good\nfast; ok\n\nand more words"])
def test_a_cell_with_lines_and_commas_is_no_stray_quote(save, other, order, review):
    columns = {"a": list(map(OTHER_COLUMNS[other], range(60))), "b": [review, review, "Bad"] * 20}
    assert cells(save(text(pd.DataFrame(columns).iloc[:, ::order]))) == columns


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("noted", [range(0), range(0, 300, 9), range(298), range(250, 260)])
def test_rows_may_omit_an_empty_last_field(save, monkeypatch, delimiter, noted):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 1)
    rows = [[word(k), f"{k},5" if delimiter != "," else f"{k}", "late"] for k in range(300)]
    lines = (delimiter.join(row if k in noted else row[:2]) for k, row in enumerate(rows))
    with pytest.warns(UserWarning, match=f"{300 - len(noted)} rows .* end early"):
        found = cells(save("\n".join([delimiter.join("abc"), *lines])))
    assert found["b"] == [row[1] for row in rows]
    assert found["c"] == ["late" if k in noted else None for k in range(300)]


def test_footnotes_are_announced_and_a_thin_last_row_stays(save):
    with pytest.warns(UserWarning, match="3 footnotes, left out, from '____"):
        assert len(cells(save(CSV + "1234,,,,,,\n" + "\n".join(NOTES)))["tree"]) == 121
    assert len(cells(save("a,b\n" + "1,2\n" * 9 + "Source: us, 2024\n"))["a"]) == 9
    assert cells(save("town,x\n" + "Bath,1\n" * 9 + "New York,\n"))["town"][-1] == "New York"


@pytest.mark.parametrize(
    "line",
    [
        lambda k: f"{k}.5\t{k}.25\t" + "\t" * (k % 9 == 8) + "1",
        lambda k: f'{k}.5   {k}.25\t"a{" b" * (k % 3)}"',
        lambda k: f"{k}.5 {k}.25\tname",
        lambda k: f"{k + 0.5:7} {k + 0.25:9} 1",
    ],
    ids=["doubled tabs", "a tab before a name", "single spaces and a tab", "right-aligned"],
)
def test_runs_of_blanks_without_a_header(save, line):
    found = cells(save("\n".join(map(line, range(30)))))
    assert (len(found), found["column2"]) == (3, [f"{k}.25" for k in range(30)])


def test_statas_dates_and_a_label_on_one_number(save):
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=40), "age": range(60, 100)})
    options = {"convert_dates": {"day": "td"}, "value_labels": {"age": {99: "refused"}}}
    path = save(binary(lambda file: frame.assign(y=[0, 1] * 20).to_stata(file, **options)))
    assert cells(path)["day"] == frame.day.tolist()
    with pytest.raises(ValueError, match="'refused' in column 'age'"):
        read(path)


def test_a_sas_transport_file_keeps_its_zeros_and_its_last_rows():
    found = cells(Path(__file__).with_name("plots.xpt"))
    assert found == {"a": [1.5 * k for k in range(10)], "s": ["abcdefgh"] * 7 + [""] * 3}


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_sas_transport_file_keeps_its_accents(save, encoding):
    content = Path(__file__).with_name("plots.xpt").read_bytes()
    path = save(content.replace(b"abcdefgh", "Köln".encode(encoding).ljust(8)))
    assert cells(path)["s"][0] == "Köln"


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('{"a": 1, "y": 0}\n{"a": 1, "b": 2, "y": 1}', ["a", "b", "y"]),
        ('{"a": 1, "y": 0}\n{"b": 2, "y": 1}', ["b", "a", "y"]),
        ('{"a": 1, "b": 0}\n{"a": 1, "y": 0}\n{"a": 1, "b": 2, "y": 1}', ["a", "b", "y"]),
        ('{"a": {"b": {"c": 1}, "d": 2}, "y": 0}', ["a.b.c", "a.d", "y"]),
    ],
)
def test_the_last_key_of_json_lines_is_the_last_column(save, content, names):
    assert list(cells(save(content))) == names


@pytest.mark.parametrize("kind", ["parquet", "feather", "folder"])
def test_pandas_categories_and_periods_keep_their_meaning(tmp_path, kind):
    months = pd.PeriodIndex(["1949-01", None, "2020-12"], freq="M")
    frame = pd.DataFrame({"shop": pd.Categorical([10, 20, None]), "month": months})
    path = tmp_path / "part.parquet"
    frame.to_feather(path) if kind == "feather" else frame.to_parquet(path)
    with open_data(tmp_path if kind == "folder" else path, ReadOptions()) as file:
        found = next(file.batches()).cells
    assert pa.types.is_dictionary(found["shop"].type)
    assert found["shop"].to_pylist() == [10, 20, None]
    assert pd.PeriodIndex(found["month"].to_pandas()).equals(months)


def test_periods_are_known_in_a_process_that_has_written_none(tmp_path):
    pd.DataFrame({"month": pd.period_range("1949-01", periods=3, freq="M")}).to_parquet(
        tmp_path / "part.parquet"
    )
    code = "import marginfit.io.data_files.folder.chunks as c; print(c.Folder('.').schema[0].type)"
    assert b"period" in subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_dates_do_not_wrap_around(tmp_path, store_schema):
    days = {"when": [datetime(9999, 12, 31), datetime(1, 1, 1)]}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(pa.table(days), path := tmp_path / "part.parquet", **options)
    on_a_worker = pickle.loads(pickle.dumps(Folder(str(tmp_path)).chunks[0]))
    assert cells(path) == cells(tmp_path) == on_a_worker.read().cells.to_pydict() == days


def test_the_parts_of_a_folder_come_in_natural_order(tmp_path):
    for row, (month, part) in enumerate(itertools.product([2, 10], [0, 2, 10])):
        (folder := tmp_path / f"month={month}").mkdir(exist_ok=True)
        pq.write_table(pa.table({"row": [row]}), folder / f"part.{part}.parquet")
    assert cells(tmp_path)["row"] == list(range(6))


def test_sparse_arff_with_dates_and_numbered_classes(save):
    head = "@relation r\n@attribute x numeric\n@attribute day date 'yyyy-MM-dd'\n"
    rows = "".join(f"{{0 {k / 2}, 1 2020-01-{k:02}, 2 {3 + k % 3}}}\n" for k in range(1, 29))
    data = read(save(f"{head}@attribute grade {{3,4,5}}\n@data\n{rows}{{1 2020-02-01}}\n"))
    assert_array_equal(data.X[:, 0], [*np.arange(1, 29) / 2, 0])
    assert (data.target.labels, data.y[-1]) == (("3", "4", "5"), 0)


@pytest.mark.parametrize(
    "content",
    [
        TREES.T.to_csv(header=False),
        TREES.T.to_csv(header=False, sep="\t").encode("utf-16"),
        "#1.2\n7\t120\n" + TREES.set_index("owner").T.to_csv(sep="\t"),
        TREES.set_index("owner").T.to_csv(index_label=False),
        workbook(TREES.T.reset_index(), header=False),
        TREES.set_index("owner").astype("string").T.to_parquet(),
    ],
    ids=["CSV", "TSV", "title", "R's header", "xlsx", "Parquet"],
)
def test_samples_in_columns(save, content):
    assert_is_the_orchard(read(save(content), ReadOptions(transpose=True)))


def test_samples_in_columns_under_their_classes(save):
    frame = TREES[["bears", "girth", "frost", "soil", "fenced"]].T
    assert_is_the_orchard(
        read(save(frame.to_csv(header=False)), ReadOptions(transpose=True), target="first")
    )
    frame.iloc[1, 4] = "tall"
    with pytest.raises(ValueError, match="'tall' in column 'girth', column 6 of the file"):
        read(save(frame.to_csv(header=False)), ReadOptions(transpose=True), target="first")


def test_numbers_of_a_workbook_are_not_read_as_text(save):
    lengths = 1.001 + np.arange(30) / 4
    mixed = [*lengths[:-2].round(3), "2,5", "1,234"]
    frame = pd.DataFrame(
        {"typed": lengths.round(3), "mixed": mixed, "y": [f"{k},5" for k in range(30)]}
    )
    for layout in (ReadOptions(), ReadOptions(decimal=",")):
        data = read(save(workbook(frame)), layout)
        assert_allclose(data.X, np.column_stack([lengths, [*lengths[:-2], 2.5, 1.234]]))


def test_too_many_columns_are_refused(save):
    line = ",".join(["1"] * (limits.ENCODED_COLUMNS + 2)) + "\n"
    with pytest.raises(ValueError, match="100,002 columns, and the limit is 100,000"):
        read(save(line * 3))
