"""Counts on a real SLURM, and on its Torque wrappers."""

import gzip
import os
import signal
import subprocess
from pathlib import Path

import pytest

import annotating
import naive
import omicwb as ow
import servers
import sql_checks
import studied
from omicwb.clusters import patience, profiles
from omicwb.clusters.jobs import driver_job
from servers import output
from support import (
    COMMAND,
    ROOT,
    cli,
    counts_of,
    fasta,
    fastq,
    outside,
    program,
    reads,
    run_console,
    sizes,
    until,
)

SEQUENCES = reads(200)
EXPECTED = naive.count(SEQUENCES, 21)
SMALL = {"cores": 1, "memory": "1GB", "walltime": "10m", "host": "127.0.0.1"}
COUNT = "kmers", "count", "reads.fq", "-k21", "-o", "out"


@pytest.fixture(scope="module")
def daemons():
    with servers.slurm():
        yield


@pytest.fixture(autouse=True)
def here(daemons, tmp_path, monkeypatch):
    """A folder whose name would break an unquoted script, with reads and a profile."""
    folder = tmp_path / "it's a $(date); & more"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "reads.fq").write_bytes(fastq(SEQUENCES))
    settings = "".join(f"{k} = {v!r}\n" for k, v in SMALL.items()) + f'folder = "{folder}/keys"\n'
    (folder / "clusters.toml").write_text(
        "".join(f"[{kind}]\n{settings}" for kind in ("slurm", "pbs", "torque"))
    )
    monkeypatch.setenv("OMICWB_CLUSTERS", f"{folder}/clusters.toml")
    yield folder
    until(lambda: not jobs())
    assert not list(folder.glob("keys/*"))


def jobs(*states):
    return output("squeue", "-h", "-o", "%i", *(f"--states={state}" for state in states)).split()


@pytest.mark.parametrize("kind", ["slurm", "pbs", "torque"])
def test_a_count(kind):
    program("qsub")
    assert cli(*COUNT, "--cluster", kind, "--jobs", "2").stderr == ""
    assert counts_of(ow.kmers.open("out")) == EXPECTED


def test_the_count_in_the_manual():
    Path("reads").mkdir()
    Path("reads/a.gz").write_bytes(gzip.compress(fastq(SEQUENCES)))
    run_console("docs/clusters.md", "--cluster slurm")
    assert counts_of(ow.kmers.open("reads.kmers")) == naive.count(SEQUENCES, 31)


def test_sql_and_a_filter_run_on_the_jobs():
    grouped = "SELECT g, sum(k) AS total FROM project.a GROUP BY g"
    joined = "SELECT a.id, b.n FROM project.a JOIN project.b USING (k)"
    host = ow.kmers.count("reads.fq", 21, "host")
    with sql_checks.tiny_limits(), ow.cluster("slurm", jobs=2, memory="1200MB"):
        twins = sql_checks.standard_twins("lake")
        assert sql_checks.where_it_runs(twins.check(grouped)) == "parts"
        assert sql_checks.where_it_runs(twins.check(joined)) == "shuffle"
        saved = twins.lake.save(joined, "project.joined", progress=False)
        with sizes(piece_bytes=1000, block_bytes=200):
            ow.kmers.filter(host, "reads.fq", "kept.fq")
    sql_checks.same_rows(saved.to_arrow(), twins.duck.sql(joined).to_arrow_table())
    assert Path("kept.fq").read_bytes() == Path("reads.fq").read_bytes()


def test_the_annotation_in_the_manual(monkeypatch):
    program("hmm2pfam")
    Path("data").mkdir()
    for name, folder in {
        "pfam": "mini_db/pfam",
        "smart": "mini_db/smart",
        "interpro": "xrefs",
    }.items():
        Path("data", name).symlink_to(outside(f"annotate/{folder}"))
    genes = annotating.saved_fasta("proteins/test.fna")
    Path("contigs.fna.gz").write_bytes(gzip.compress(fasta([genes["ENA|EXA94759|EXA94759.1"]])))
    monkeypatch.setenv("OMICWB_LAKE", "lake")
    run_console("docs/libraries.md", "--cluster slurm")
    found = Path("contigs.gff3").read_text()
    assert "\tSMART\t" in found and "Name=SM00382" in found
    attempts = ow.Lake("lake")["annotate.attempts"].to_pandas()
    assert set(attempts["outcome"]) == {"done"} and attempts["library"].nunique() == 2


@pytest.mark.parametrize("name", ["SLURMCluster", "PBSCluster"])
def test_a_jobqueue_cluster_of_the_users_own(name, tmp_path, monkeypatch, here):
    import dask_jobqueue

    monkeypatch.chdir(tmp_path)
    hidden = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        getattr(dask_jobqueue, name)(
            n_workers=1,
            cores=1,
            memory="1GiB",
            scheduler_options=hidden,
            worker_extra_args=[
                "--host=127.0.0.1",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
            ],
        ) as own,
        own.get_client() as client,
        ow.cluster(client),
    ):
        table = ow.kmers.count(here / "reads.fq", 21)
    assert counts_of(table) == EXPECTED


def test_a_cancelled_job_is_replaced_and_the_count_is_right():
    def cancel_own_job():
        from omicwb.kmers.counting import bins

        def keep_part(*args):
            subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]])
            signal.pause()

        bins.keep_part = keep_part

    with ow.cluster("slurm").wait() as cluster, sizes(piece_bytes=9000, least_task_records=500):
        [first] = jobs()
        cluster.client.run(cancel_own_job)
        assert counts_of(ow.kmers.count("reads.fq", 21, "out")) == EXPECTED
        assert first not in jobs("running") != []


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"queue": "absent"}, "[Ii]nvalid partition"), ({"memory": "900GB"}, "[Mm]emory spec")],
)
def test_a_refusal_is_raised_at_once(settings, message):
    with pytest.raises(ow.ClusterError, match=f"(?s)sbatch refused.*{message}"):
        ow.cluster("slurm", **settings)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("slurm", {"python": "/absent/python"}, "/absent/python: No such file"),
        ("torque", {"setup": "echo no such module; exit 1"}, "no such module"),
    ],
)
def test_a_job_that_dies_shows_its_log(kind, settings, message):
    with (
        pytest.raises(ow.ClusterError, match=f"(?s)ended before.*{message}"),
        ow.cluster(kind, **settings),
    ):
        ow.kmers.count("reads.fq", 21, "out")
    assert sorted(os.listdir()) == ["clusters.toml", "keys", "reads.fq"]


def test_ctrl_c_cancels_running_and_waiting_jobs():
    command = [*COMMAND, "kmers", "count", "-", "-k21", "-o", "out", "--cluster=slurm", "-t5"]
    with subprocess.Popen(
        [*command, "--jobs=3", "--memory=2GB"],
        stdin=-1,
        stderr=-1,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        until(lambda: len(jobs("pending")) == 2 and jobs("running"))
        os.killpg(driver.pid, signal.SIGINT)
        assert (driver.wait(90), driver.stderr.read()) == (130, b"")
    assert not jobs("pending,running")


def test_sigterm_to_a_script_cancels_its_jobs(monkeypatch):
    script = """
import os, omicwb as ow
ow.cluster("slurm", directives="--begin=now+3600")
os.kill(os.getpid(), 15)
"""
    with monkeypatch.context() as patch:
        patch.setenv("SCANCEL_STATE", "RUNNING")
        assert subprocess.run([COMMAND[0], "-c", script]).returncode == 143
    assert not jobs()


def test_the_driver_as_a_job():
    job = cli(*COUNT, "--cluster", "slurm", "--submit").stdout.strip()
    assert job in jobs()
    until(lambda: not jobs(), 200)
    assert [path.read_text() for path in Path().glob("omicwb-*.log")] == [""]
    assert counts_of(ow.kmers.open("out")) == EXPECTED


def test_the_example_that_uses_its_own_allocation():
    """Its #SBATCH lines ask for several nodes, which the command line overrides."""
    script = ROOT / "examples" / "count.slurm"
    path = f"{Path(COMMAND[0]).parent}:{os.environ['PATH']}"
    flags = "--wait", "--nodes=1", "--cpus-per-task=2", "--mem=2G", "--output=log"
    os.mkdir("reads")
    Path("reads/a.fastq.gz").write_bytes(naive.bgzf(fastq(SEQUENCES), 900))
    done = subprocess.run(["sbatch", *flags, script], env=os.environ | {"PATH": path})
    assert (done.returncode, Path("log").read_text()) == (0, "")
    assert counts_of(ow.kmers.open("reads.kmers")) == naive.count(SEQUENCES, 31)


def test_the_study_on_slurm_and_s3_has_the_answer_of_a_laptop(bucket):
    before = set(jobs("all"))
    printed, answer = studied.run(f"{bucket}/results", "--cluster", "slurm")
    assert set(jobs("all")) - before
    studied.check(answer)
    assert studied.run("results") == (printed, answer)


def test_the_survey_runs_unchanged_on_slurm_and_s3(bucket):
    _, answer = studied.run(f"{bucket}/results", "--cluster", "slurm", name="survey")
    studied.check_survey(answer)


def test_the_pbs_example_is_accepted():
    job = output("qsub", "-h", ROOT / "examples" / "count.pbs").strip()
    assert job in jobs()
    output("scancel", job)


def test_the_probe_reports_what_the_job_was_given():
    misleading = os.environ | {"LOGNAME": "nobody", "SQUEUE_STATES": "FAILED"}
    report = cli("cluster", "check", "slurm", "reads.fq", env=misleading).stdout
    assert "1 core and 0.93 GiB" in report
    assert "it sees" in report
    assert "shares the scratch" in report


def test_slurm_accepts_raw_directives():
    profile = profiles.find("slurm", directives=['#SBATCH --comment="two words"'], queue="short")
    subprocess.run(["sbatch", "--test-only"], input=driver_job.script(profile).encode(), check=True)


def test_the_profile_outranks_sbatch_variables_and_an_outer_job(monkeypatch):
    variables = {
        "SBATCH_PARTITION": "absent",
        "SBATCH_TIMELIMIT": "1",
        "SBATCH_MEM_PER_CPU": "300",
        "SBATCH_ARRAY_INX": "1-3",
        "SBATCH_WAIT": "1",
        "SBATCH_ACCOUNT": "of-the-shell",
        "SLURM_JOB_ID": "999",
        "SLURM_MEM_PER_CPU": "100",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with ow.cluster("slurm", queue="short", directives='--comment="a b"').wait() as cluster:
        booked = output("squeue", "-h", "-o", "%P|%l|%m|%k|%a")
        assert booked == "short|10:00|954M|a b|of-the-shell\n"
        assert [w.memory_limit for w in cluster.fleet.scheduler.workers.values()] == [10**9]


def test_a_suspended_job_is_reported_and_replaced(monkeypatch, caplog):
    monkeypatch.setattr(patience, "LONGEST_SILENCE", 10)
    with ow.cluster("slurm").wait():
        [first] = jobs()
        subprocess.run(["scontrol", "suspend", first], check=True)
        assert counts_of(ow.kmers.count("reads.fq", 21, "out")) == EXPECTED
        assert first not in jobs("suspended", "running")
    assert "its job may be suspended" in caplog.text
