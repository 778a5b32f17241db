"""SQL on worker processes: reading, saving, k-mers, Dask DataFrames, and faults."""

import os
import signal
from pathlib import Path

import dask
import pyarrow as pa
import pytest
from click.testing import CliRunner

import omicwb as ow
import sql_checks
import support
from omicwb.cli.lake import lake as commands
from omicwb.lake.cluster_sql import result
from omicwb.lake.layout import Layout
from sql_checks import same_rows, where_it_runs

FILTERED = "SELECT id, s, n, t, l FROM project.a WHERE g > 0"
GROUPED = "SELECT g, sum(k) AS total, count(DISTINCT s) AS texts FROM project.a GROUP BY g"
JOINED = "SELECT a.id, b.n, b.l FROM project.a FULL JOIN project.b USING (k)"


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    with sql_checks.tiny_limits():
        yield sql_checks.standard_twins(tmp_path_factory.mktemp("lake"))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_answers_that_outgrow_memory_pass_through_scratch(twins, client, monkeypatch):
    monkeypatch.setattr(result, "ANSWER_BYTES", 0)
    with twins.lake.sql(FILTERED, progress=False).reading():
        assert len(list(Path().glob("_omicwb-scratch-*/*"))) > 1
    twins.check(FILTERED, ordered=True)
    assert not os.listdir()


def test_small_workers_leave_a_shuffle_to_the_driver(twins, client):
    assert "a shuffle needs" in twins.lake.sql(JOINED, memory="400MB").explain()
    assert where_it_runs(twins.lake.sql(GROUPED, memory="400MB")) == "parts"


def test_workers_write_a_saved_result(twins, client, monkeypatch):
    monkeypatch.setattr(result.ClusterResult, "reading", None)  # the driver reads no row
    lake = twins.lake
    table = lake.save(JOINED, "project.joined", progress=False)
    same_rows(table.to_arrow(), twins.duck.sql(JOINED).to_arrow_table())
    assert [entry["table"] for entry in table.provenance["inputs"]] == ["project.a", "project.b"]
    lake.save(FILTERED, "project.twice", partition="s", progress=False)
    table = lake.save(FILTERED, "project.twice", mode="append", progress=False)
    both = twins.duck.sql(f"{FILTERED} UNION ALL {FILTERED}").to_arrow_table()
    same_rows(table.to_arrow(), both)
    assert len(table.read({"s": "a"})) == both["s"].to_pylist().count("a") > 0
    empty = lake.save(f"{FILTERED} AND x > 100", "project.empty", progress=False)
    assert (empty.rows, empty.schema) == (0, table.schema)
    assert lake.verify(progress=False) == []


def test_a_table_on_s3_that_has_grown(bucket, client, twins):
    lake = ow.Lake(f"{bucket}/lake")
    lake.save({"n": pa.array(range(30), pa.int8())}, "project.t", layout=Layout(part_rows=15))
    lake.save({"n": [1000] * 20, "new": ["x"] * 20}, "project.t", mode="append")
    answer = lake.sql("SELECT new, sum(n) FROM project.t GROUP BY ALL ORDER BY ALL")
    assert (answer.fetchall(), where_it_runs(answer)) == ([("x", 20000), (None, 435)], "parts")
    lake.save("SELECT n * 1000 AS n, new FROM project.t WHERE n % 2 = 1", "project.u")
    lake.save("SELECT n + 0.5 AS n, new FROM project.t WHERE n = 1000", "project.u", mode="append")
    assert lake.sql("SELECT sum(n), count(new) FROM project.u").fetchall() == [(245010, 20)]
    frame = lake.sql("FROM project.t WHERE n < 1000").to_dask()
    assert lake.save(frame, "project.v", progress=False).rows == 30


def test_species_own_tables_and_registered_folders(twins, tmp_path):
    lake = ow.Lake("lake")
    lake.save({"n": list(range(15))}, "project.t", taxon=1)
    lake.save({"mouse": ["m"] * 15, "n": [0.5] * 15}, "project.t", taxon=2)
    twins.duck.sql("SELECT id, k, g FROM project.a WHERE g > 0").write_parquet(
        "f", partition_by=["g"]
    )
    lake.register("f", "project.f", progress=False)
    mine = {"mine": pa.table({"n": [0.5, 3], "name": ["half", "three"]})}
    for query in [
        "SELECT * FROM project.t WHERE n > 0.2",
        "SELECT name, mouse, count(*) FROM project.t JOIN mine USING (n) GROUP BY ALL ORDER BY ALL",
        "SELECT g, sum(k) FROM project.f GROUP BY g ORDER BY g",
    ]:
        answer = lake.sql(query, tables=mine, progress=False)
        expected = answer.arrow()
        with sql_checks.tiny_limits(on_threads=True):
            assert answer.arrow().equals(expected, check_metadata=True)
            assert where_it_runs(answer) == "parts"


@pytest.mark.parametrize("k", [21, 40])
def test_kmer_tables_are_joined_by_place(tmp_path, k):
    twins, shared = sql_checks.Twins("lake"), support.dna(20_000)
    for name, size, ordering in (
        ("a", 300_000, "random"),
        ("b", 900, "random"),
        ("c", 9, "signature"),
    ):
        genome = support.fasta([shared, support.dna(size, seed=size)])
        table = support.count_bytes(tmp_path, genome, k, name, ordering=ordering)
        saved = twins.lake.save(table, f"project.{name}")
        twins.duck.from_arrow(saved.to_arrow()).create(f"project.{name}")
    select = "SELECT count(*), sum(hash(kmer) >> 30), sum(a.count) FROM project.b"
    with sql_checks.tiny_limits(on_threads=True), pytest.MonkeyPatch.context() as patch:
        patch.setattr(result, "JOINED_ROW_BYTES", 1 << 12)
        for joins, how in {
            "JOIN project.a USING (kmer)": "places",
            "LEFT JOIN project.a USING (kmer)": "places",
            "RIGHT JOIN project.a USING (kmer)": "places",
            "FULL JOIN project.a USING (kmer)": "shuffle",
            "JOIN project.c AS a USING (kmer)": "shuffle",
        }.items():
            assert where_it_runs(twins.check(f"{select} {joins}")) == how
        only = "FROM project.b ANTI JOIN project.a USING (kmer)"
        spelled = twins.lake.sql(f"SELECT kmer_text(kmer, {k}) {only}", progress=False)
        assert where_it_runs(spelled) == "places"
        assert len(set(spelled.fetchall())) == len(twins.duck.sql(only)) == 900 - k + 1


@pytest.mark.parametrize(
    "query", [FILTERED, GROUPED, JOINED, "SELECT median(k) AS m FROM project.a"]
)
def test_to_dask_is_lazy(twins, client, query, monkeypatch):
    def refuse(*args, **options):
        raise AssertionError("it has computed")

    answer = twins.lake.sql(query)
    with dask.config.set(scheduler=refuse), monkeypatch.context() as patch:
        patch.setattr(result.Runner, "run", refuse)
        frame = answer.to_dask()
    assert (frame.npartitions > 1) == (query in (FILTERED, JOINED))
    computed = frame.compute()
    assert computed.dtypes.equals(frame.dtypes)
    rows = pa.Table.from_pandas(computed, answer.schema, preserve_index=False)
    same_rows(rows, twins.duck.sql(query).to_arrow_table())


def test_to_dask_needs_no_cluster(twins):
    assert len(twins.lake.sql(JOINED).to_dask()) == len(twins.duck.sql(JOINED))


def test_workers_have_the_drivers_settings_and_are_locked(twins, client):
    answer = twins.lake.sql("SELECT DISTINCT day(t) FROM project.a ORDER BY 1", progress=False)
    answer._setup = "SET TimeZone = 'Asia/Tokyo'"
    assert answer.fetchall() == [(1,), (2,), (3,), (None,)]
    settings = answer._settings(result.Runner.current())

    def change_a_setting():
        with settings.connected() as views:
            views.connection.execute("SET autoinstall_known_extensions = true")

    with pytest.raises(ow.OmicwbError, match="locked"):
        client.submit(change_a_setting).result()


def test_workers_read_the_versions_that_the_driver_saw_and_verify_them(twins, client):
    lake = ow.Lake("lake")
    table = lake.save({"n": list(range(40))}, "project.t", layout=Layout(part_rows=10))
    answer = lake.sql("SELECT sum(n) FROM project.t", progress=False)
    lake.save({"n": [1000] * 40}, "project.t", mode="append")
    assert (answer.fetchall(), where_it_runs(answer)) == ([(780,)], "parts")
    part = Path(table.files[2])
    data = bytearray(part.read_bytes())
    data[30] ^= 1
    part.write_bytes(data)
    with pytest.raises(ow.StorageError, match=f"{part.name} is damaged"):
        answer.fetchall()


def test_errors_are_those_of_the_driver(twins, client):
    for query, error, words in [
        ("SELECT sum(nope) FROM project.a", ow.UsageError, 'column "nope" not found'),
        ("SELECT max(n + id) FROM project.a", ow.InputError, "Overflow in addition"),
        ("SELECT sum(n) FROM project.a WHERE n > 0", ow.InputError, "more than 64 bits"),
    ]:
        with pytest.raises(error, match=words):
            twins.lake.sql(query, progress=False).arrow()


def test_explain_on_the_command_line(twins):
    def explained(*words):
        done = CliRunner().invoke(commands, [*words, "--explain", "--lake", twins.lake.url])
        return done.output

    assert "No cluster is in use" in explained("sql", GROUPED)
    assert "The workers shuffle project.a by k and project.b by k" in explained("sql", JOINED)
    assert "the workers write it" in explained("save", "project.a", "project.copy")
    assert "needs a query" in explained("save", "rows.csv", "project.copy")
    assert not twins.lake.tables("project.copy")


def test_a_killed_worker_costs_only_time(twins, client, tmp_path):
    flag = tmp_path / "killed"

    def arm():
        from omicwb.lake.tables import sorted_parts

        write = sorted_parts.write_sorted

        def write_and_die(*args):
            parts = write(*args)
            if not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return parts

        sorted_parts.write_sorted = write_and_die

    client.run(arm)
    table = twins.lake.save(JOINED, "project.survivor", progress=False)
    assert flag.exists()
    same_rows(table.to_arrow(), twins.duck.sql(JOINED).to_arrow_table())
    assert twins.lake.verify("project.survivor", progress=False) == []
