"""What a look-up reads from S3, and how long a small query takes in a lake of many tables.

python benchmarks/lake_sql.py FOLDER make|s3|command|scan

`make` fills FOLDER with simulated tables, and the others measure them.
"""

import os
import sys
import time
from pathlib import Path

import duckdb

import omicwb as ow
import timing
from omicwb.lake.layout import FORMATS, Layout
from timing import median

ENDS = ("interactor_a_id", "interactor_b_id")
MAPPING = """
SELECT ['uniprot', 'ensembl_gene', 'symbol', 'entrez'][1 + range % 4] AS from_id_type,
    'uniprot' AS to_id_type, printf('ID%09d', hash(range) % 1000000000) AS from_id,
    printf('Q%05X', hash(-range) % 1000000) AS to_id, 9606 AS tax_id
FROM range(20000000)"""
EDGES = """
SELECT printf('ENSP%011d', hash(range) % 19699 * 17) AS interactor_a_id,
    printf('ENSP%011d', hash(-range) % 19699 * 17) AS interactor_b_id,
    'ensembl_protein' AS interactor_a_id_type, 'ensembl_protein' AS interactor_b_id_type,
    9606 AS interactor_a_tax_id, 9606 AS interactor_b_tax_id, [1014] AS source_database_mi_id,
    (150 + hash(range + 1) % 850) / 1000 AS score
FROM range(14000000)"""
TYPES = ("from_id_type", "to_id_type")
TABLES = {
    "mapping": (MAPPING, {"orders": ["from_id"], "partition": TYPES, "ids": ["from_id"]}, 4096),
    "edges": (EDGES, {"orders": [ENDS, ENDS[::-1]], "ids": ENDS, "part_rows": 1 << 18}, 8192),
}
LOOKUPS = {
    "mapping": "FROM master.{} WHERE from_id_type = 'symbol' AND from_id = '{id}'",
    "edges": "FROM master.{} WHERE interactor_a_id = '{id}' OR interactor_b_id = '{id}'",
}
IDS = {
    "mapping": duckdb.sql(f"SELECT from_id FROM ({MAPPING}) LIMIT 3").fetchall()[2][0],
    "edges": "ENSP00000170000",
}


def lookup(name, format):
    return LOOKUPS[name].format(f"{name}_{format}", id=IDS[name].lower())


def make(lake):
    for format in FORMATS:
        for name, (query, options, group_rows) in TABLES.items():
            start, layout = time.time(), Layout(**options, format=format, group_rows=group_rows)
            table = lake.save(query, f"master.{name}_{format}", version=1, layout=layout)
            print(f"{table.id}: {table.bytes / 1e6:.0f} MB in {time.time() - start:.1f} s")
    for number in range(996):
        lake.save({"n": [number]}, f"master.source{number % 100}", version=number)


def s3(lake):
    with timing.s3("moto") as bucket:
        _count_requests(lake, bucket)


def _count_requests(lake, bucket):
    import s3fs

    lake.backup(bucket, "master.[me]*", progress=False)
    replies, call = [], s3fs.S3FileSystem._call_s3

    async def counted(self, method, *args, **options):
        reply = await call(self, method, *args, **options)
        replies.append(reply["ContentLength"] if method == "get_object" else 0)
        return reply

    s3fs.S3FileSystem._call_s3 = counted
    for name in TABLES:
        for format in FORMATS:
            replies.clear()
            rows = ow.Lake(bucket).sql(lookup(name, format)).arrow()
            size = sum(file.part.bytes for file in lake.table(f"master.{name}_{format}").parts())
            print(
                f"{name} {format}: {len(rows)} rows, {len(replies)} requests for objects,"
                f" {sum(replies) / 1e3:.0f} kB, {sum(replies) / size:.2%} of {size / 1e6:.0f} MB"
            )


def command(lake):
    queries = [lookup(name, format) for name in TABLES for format in FORMATS]
    for query in "FROM master.source7", *queries:
        before = sum(os.times()[2:4])
        whole = timing.process(
            *timing.OMICWB_WORDS, "lake", "sql", "--lake", lake.url, query, rounds=5
        )
        cpu = (sum(os.times()[2:4]) - before) / 5
        warm = median(lambda x=query: lake.sql(x).arrow(), 9)
        print(f"command {whole:.2f} s ({cpu:.2f} s of CPU), Python {warm * 1000:.1f} ms: {query}")


def scan(lake):
    query = "SELECT count(DISTINCT interactor_b_id) FROM {} WHERE score > 0.7"
    files = lake.table("master.edges_parquet").files
    plain = median(lambda: duckdb.sql(query.format(f"read_parquet({files})")).fetchall(), 3)
    print(f"plain DuckDB on the Parquet files: {plain:.2f} s")
    for format in FORMATS:
        result = lake.sql(query.format(f"master.edges_{format}"))
        print(f"{format}: {median(result.arrow, 3):.2f} s")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (make, s3, command, scan)}
    steps[sys.argv[2]](ow.Lake(Path(sys.argv[1]) / "lake"))
