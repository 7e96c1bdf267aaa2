"""CSV as people save it."""

from datetime import UTC, datetime

import pytest

from driftline.ingest import BadInput, Dialect, read_body, read_file
from driftline.ingest.files import file_parts

NOW = datetime(2025, 12, 1, tzinfo=UTC)
CLEAN = """id,timestamp,prediction,score,income,region
007,2025-03-17T15:00:00Z,1,0.75,1041.5,east
008,2025-03-18T15:00:00Z,0,0.25,2000,west
"""
LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(text, kind="predictions", **dialect):
    return read_body(text.encode(), "text/csv", None, kind, Dialect(**dialect), NOW)


def test_the_clean_file():
    table = read(CLEAN).table
    assert table.select(["id", "prediction", "score", "number:income", "text:region"]).to_pydict() == {
        "id": ["007", "008"],
        "prediction": ["1", "0"],
        "score": [0.75, 0.25],
        "number:income": [1041.5, 2000],
        "text:region": ["east", "west"],
    }


SAVED = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1041", "1.041").replace("2000", "2.000"),
    "thousands spaces": EUROPEAN.replace("1041", "1\u00a0041"),
    "thousands commas": CLEAN.replace("1041.5", '"1,041.5"').replace("2000", '"2,000"'),
    "separator hint": "sep=;\n" + EUROPEAN,
    "header case and spaces": CLEAN.replace("id,timestamp,prediction", "ID ,Timestamp , PREDICTION"),
    "spaces after separators": CLEAN.replace("east", '"east"').replace(",", ", "),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "title": "Loans, March\nExported,2025-03-19,,,,\n,,,,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": "".join(f"{index},{line}\n" for index, line in zip(["", 0, 1], LINES, strict=True)),
    "reversed columns": "\n".join(",".join(reversed(line.split(","))) for line in LINES),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=list(SAVED))
def test_other_ways_of_saving_give_the_same_batch(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    "text", ['score,debt\n1,(35.25)\n1,"1,200.5-"\n1,(1)\n', "score;debt\n1;35,25-\n1;(1.200,5)\n1;(1)\n"]
)
def test_debts_are_read_as_accounts_write_them(text):
    table = read(text).table
    assert table["number:debt"].to_pylist() == [-35.25, -1200.5, None]
    assert table["text:debt"].to_pylist() == [None, None, "(1)"]


@pytest.mark.parametrize("way", ["posted", "read", "sent"])
@pytest.mark.parametrize(
    ("loan", "amount", "number"), [("1.234", "41,5", 41.5), ("1.234", "7", 7), ("1.2", "1,250", 1.25)]
)
def test_a_mapped_id_or_version_is_no_number(tmp_path, way, loan, amount, number):
    dialect = Dialect(columns={"id": "Loan", "version": "build"})
    (path := tmp_path / "rows.csv").write_text(f"loan;build;prediction;amount\n{loan};2.100;1;{amount}\n")
    if way == "read":
        [(_, batch)] = read_file(path, "predictions", lambda _: dialect, NOW)
    else:
        [part] = file_parts(path, "predictions")
        body, form = (part.body, part.content_type) if way == "sent" else (path.read_bytes(), "text/csv")
        batch = read_body(body, form, None, "predictions", dialect, NOW)
    [row] = batch.table.to_pylist()
    assert (row["id"], row["version"], row["number:amount"]) == (loan, "2.100", number)


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("marker", ["\\N", "NULL"])
def test_a_databases_null_is_missing_in_every_field(marker, rows):
    header = "score,id,timestamp,version,prediction,label,proba,embedding,features,spend,note\n"

    def saved(null):
        return header + "".join(
            f"0.5{f',{null}' * 10}\n0.5,{row}{f',{null}' * 7},{row},n{row}\n" for row in range(rows)
        )

    assert read(saved(marker)) == read(saved(""))
    assert len(read(saved(marker)).table) == 2 * rows


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("characters", [1, 2, 3, 5])
def test_rows_and_their_numbers_do_not_depend_on_where_a_read_ends(monkeypatch, end, characters):
    text = (CLEAN + '009,,1,0.5,7,"far\neast"\nragged\n').replace("\n", end)
    expected = read(text)
    monkeypatch.setattr("driftline.ingest.formats.csv_rows._READ_CHARACTERS", characters)
    assert read(text) == expected
    assert (len(expected.table), [error.row for error in expected.errors]) == (3, [4])


def test_a_title_is_skipped_above_a_header_with_none_of_our_names():
    batch = read("Report\n\nwhen,y,age\n2025-03-17,1,40\n", columns={"timestamp": "when", "prediction": "y"})
    assert (batch.table["number:age"].to_pylist(), batch.rejected) == ([40], 0)


def test_quoted_cells_may_hold_line_breaks_and_json():
    batch = read('prediction,note,features\n1,"a,\n""b""","{""x"": {""y"": 2}}"\n0,5" pipe,\n1,,{oops\n')
    assert batch.table["text:note"].to_pylist() == ['a,\n"b"', '5" pipe']
    assert batch.table["number:x.y"].to_pylist() == [2, None]
    assert [(error.row, error.field) for error in batch.errors] == [(3, "features")]


@pytest.mark.parametrize("broken", ["b", "b,1,2", 'b,"1', '"b,1'])
@pytest.mark.parametrize("after", ["c,1", '"c",1'])
def test_a_broken_row_costs_no_other(broken, after):
    batch = read(f"id,label\na,1\n{broken}\n{after}\nd,\n", "labels")
    assert batch.table["id"].to_pylist() == ["a", "c"]
    assert ([error.row for error in batch.errors], batch.refused_fields) == ([2, 4], {"": 1, "label": 1})


@pytest.mark.parametrize("rows", [1, 200])
def test_a_spreadsheets_error_is_no_class(rows):
    batch = read("id,label\na,#N/A\nb,#DIV/0!\n" + "".join(f"{row},#{row}\n" for row in range(rows)), "labels")
    assert (len(batch.table), ["spreadsheet error" in error.detail for error in batch.errors]) == (rows, [True, True])


def test_a_totals_row_is_not_a_prediction():
    batch = read(CLEAN + "Total,,1,1.00,3041.5,\n")
    assert batch.table == read(CLEAN).table
    assert "total" in batch.errors[0].detail


def test_a_missing_column_is_explained():
    [error] = read("y_pred,age\n1,40\n").errors
    assert "y_pred, age" in error.detail
    assert "columns:" in error.detail


def test_a_number_that_reads_two_ways_is_not_guessed():
    with pytest.raises(BadInput, match=r"1\.234.*thousands"):
        read("timestamp;orders\n2025-03-17;1.234\n2025-03-18;987\n", "kpis")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_by_name(encoding):
    with pytest.raises(BadInput, match="UTF-8"):
        read_body(CLEAN.replace("east", "Zürich").encode(encoding), "text/csv", None, "predictions", Dialect(), NOW)


def test_a_kpi_export_may_call_its_time_the_date():
    body = b"Date,orders\n2025-03-01,7\n"
    table = read_body(body, "text/csv", None, "kpis", Dialect(), datetime(2025, 3, 2, tzinfo=UTC)).table
    assert [(row["name"], row["timestamp"]) for row in table.to_pylist()] == [("orders", 1740787200 * 10**6)]
