"""Exported files: what a spreadsheet makes of them, and who may read them."""

import csv
import decimal
import math
import os
import stat

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omicwb.errors import InputError
from omicwb.lake.export import outputs
from omicwb.lake.export.row_files import export
from omicwb.lake.readers import formulas, tabular

ESCAPED = ["=1+1", "+A1", "-A1+2", "@SUM(A1,A2)", "\t=1", "\r=1", "'=1", "''-x", "--", "-1+1"]
UNTOUCHED = ["+", "-", "-1.5", "+3", "-1E-7", "-Inf", "'", "'-", "'tis", "5'", "a=b", "'-2"]


def cells_of(path, separator):
    with open(path, newline="") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.dictionary("int32", "string")])
def test_csv_has_no_formulas_and_tsv_is_exact(tmp_path, kind):
    texts = ESCAPED + UNTOUCHED
    table = pa.table({"=name": pa.array(texts, kind), "n": [-1.5] * len(texts)})
    export(table, tmp_path / "t.csv")
    export(table, tmp_path / "t.tsv")
    safe = ["'" + text for text in ESCAPED] + UNTOUCHED
    assert cells_of(tmp_path / "t.csv", ",") == [["'=name", "n"], *([x, "-1.5"] for x in safe)]
    assert cells_of(tmp_path / "t.tsv", "\t") == [["=name", "n"], *([x, "-1.5"] for x in texts)]


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_csv_export_reads_back_equal(tmp_path, is_alone):
    texts = ESCAPED + UNTOUCHED
    table = pa.table({"note": texts} | ({} if is_alone else {"n": range(len(texts))}))
    export(table, tmp_path / "t.csv")
    assert tabular.read_table(tmp_path / "t.csv", header=True).typed().equals(table)


@given(st.lists(st.text("'=+-@\t\r\n1.eEinfİxé", max_size=5)))
def test_the_escape_is_reversible(texts):
    escaped = formulas.escape(pa.array(texts, pa.string()))
    assert formulas.unescape(escaped).to_pylist() == texts
    assert [formulas.unescape_cell(text) for text in escaped.to_pylist()] == texts


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([math.inf, -math.inf, math.nan, 1.5], ["Inf", "-Inf", "NaN", 1.5]),
        ([0.1 + 0.2, 1.7976931348623157e308, 2.0], [0.1 + 0.2, 1.7976931348623157e308, 2]),
        ([2**53 + 1, 7], [str(2**53 + 1), 7]),
        ([decimal.Decimal(10**20 + 1), decimal.Decimal(7)], [str(10**20 + 1), 7]),
        (["=1+1", "{=1}", "<r>a&b</r>"], ["=1+1", "{=1}", "<r>a&b</r>"]),
    ],
)
def test_a_sheet_changes_no_value(tmp_path, values, cells):
    export(pa.table({"value": values}), tmp_path / "t.xlsx")
    column = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"][1:]
    assert [cell.value for cell in column] == cells
    assert "f" not in {cell.data_type for cell in column}


def test_a_sheet_refuses_text_that_it_would_cut(tmp_path):
    with pytest.raises(InputError, match="32,767 letters"):
        export(pa.table({"sequence": ["A" * 32_768]}), tmp_path / "t.xlsx")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_replaced_output_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "out.tsv"
    path.write_text("old")
    path.chmod(mode)
    with outputs.open_output(path, True, lambda old: True) as file:
        file.write(b"new")
        [folder] = tmp_path.glob("_omicwb*")
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)
    assert os.listdir(tmp_path) == ["out.tsv"]
