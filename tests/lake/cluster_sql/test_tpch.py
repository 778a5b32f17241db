"""TPC-H's 22 queries, from the package benchbox, on the data that tpchgen-cli makes."""

import importlib.metadata
import re
import subprocess

import pyarrow.parquet as pq
import pytest

import sql_checks
import support
from omicwb.lake.layout import Layout

TABLES = "lineitem", "orders", "partsupp", "part", "customer", "supplier", "nation", "region"
SMALL_ROWS = 5000  # so that the first three are large
# The parameters of each query, with which it gives rows at this scale, and where it runs.
QUERIES = {
    1: ("90", "parts"),
    2: ("15|BRASS|EUROPE", "driver"),
    3: ("BUILDING|1995-03-15", "shuffle"),
    4: ("1993-07-01", "shuffle"),
    5: ("ASIA|1994-01-01", "shuffle"),
    6: ("1994-01-01|0.06|24", "parts"),
    7: ("FRANCE|GERMANY", "shuffle"),
    8: ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", "shuffle"),
    9: ("green", "driver"),
    10: ("1993-10-01", "shuffle"),
    11: ("GERMANY|0.001", "parts"),
    12: ("MAIL|SHIP|1994-01-01", "shuffle"),
    13: ("special|requests", "driver"),
    14: ("1995-09-01", "parts"),
    15: ("1996-01-01", "parts"),
    16: ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", "parts"),
    17: ("Brand#13|JUMBO PKG", "driver"),
    18: ("280", "shuffle"),
    19: ("Brand#12|Brand#23|Brand#34|1|10|20", "parts"),
    20: ("forest|1994-01-01|CANADA", "driver"),
    21: ("SAUDI ARABIA", "shuffle"),
    22: ("13|31|23|29|30|18|17", "driver"),
}


def filled(number):
    """Turn the benchmark's template into one query on the lake's tables."""
    try:
        package = importlib.metadata.distribution("benchbox")
    except importlib.metadata.PackageNotFoundError:
        support.absent("needs the package benchbox")
    path = package.locate_file(f"benchbox/_binaries/tpc-h/templates/queries/{number}.sql")
    text = path.read_text()
    values = QUERIES[number][0].split("|")
    limit = re.search(r"^:n (-?\d+)", text, re.M)[1]
    text = re.sub(r"^(--|:[xon]|drop view).*", "", text, flags=re.M)
    text = re.sub(r":(\d+)", lambda found: values[int(found[1]) - 1], text)
    text = re.sub(r"create view (.*?) as\b(.*?);", r"with \1 as (\2)", text, flags=re.S)
    text = text.replace(":s", "").replace("day (3)", "day").replace(";", "")
    text = re.sub(rf"(?<!as )\b({'|'.join(TABLES)})\b", r"project.\1", text)
    if number in (8, 9):  # where `nation` is also a column
        text = re.sub(r"project\.nation(?=( =|,\s+o_year))", "nation", text)
    return text if limit == "-1" else f"{text} limit {limit}"


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    command = [support.program("tpchgen-cli"), "parquet", "-s", "0.01", "--output-dir", folder]
    subprocess.run(command, check=True, capture_output=True)
    twins = sql_checks.Twins(folder / "lake")
    for name in TABLES:
        twins.add(name, pq.read_table(folder / f"{name}.parquet"), layout=Layout(part_rows=20_000))
    with sql_checks.tiny_limits(SMALL_ROWS, task_rows=20_000, on_threads=True):
        yield twins


@pytest.mark.parametrize("number", QUERIES)
def test_query(twins, number):
    answer = twins.check(filled(number), ordered=True)
    assert len(twins.duck.sql(filled(number)))
    assert sql_checks.where_it_runs(answer) == QUERIES[number][1], answer.explain()
