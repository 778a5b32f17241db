"""Batch systems that cannot run here, played by stand-ins for their commands."""

import os
import time

import pytest

import omicwb as ow
from omicwb.clusters import patience, profiles
from omicwb.clusters.jobs import driver_job, job, queues, sizes
from omicwb.clusters.jobs.job import State
from omicwb.clusters.jobs.workplace import Workplace
from support import until


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Makes commands from shell code, which runs in `tmp_path`. Each notes how it was called."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path))

    def make(**scripts):
        queues._lsf_books_by_the_core.cache_clear()
        for name, script in scripts.items():
            path = tmp_path / "bin" / name
            path.write_text(f'#!/bin/sh\ncd {tmp_path}\necho "$@" >> {name}.calls\n{script}\n')
            path.chmod(0o755)

    make(bparams="")
    return make


def new_job(kind, folder, job_id=None, **settings):
    profile = sizes.sized(profiles.find(kind, **settings))
    made = queues.QUEUE_JOBS[kind](name="a", place=Workplace(profile, str(folder), str(folder)))
    made.job_id = job_id
    return made


def pbs(folder, **settings):
    return ow.cluster("pbs", host="127.0.0.1", folder=folder / "keys", **settings)


@pytest.mark.parametrize(
    ("kind", "submit", "reply", "job_id", "lister", "listing"),
    [
        ("slurm", "sbatch", "Budget: 900 hours\nSubmitted batch job 12", "12",
         "squeue", "12 PD\n13 F\n14 S"),
        ("pbs", "qsub", "12.head.site", "12.head.site",
         "qstat", "Job id\n--\n12.head a u 0 Q q\n13.head a u 0 C q\n14.head a u 0 S q"),
        ("sge", "qsub", 'Your job 12 ("a") has been submitted', "12",
         "qstat", "12 0.5 a u qw 1\n13 0.5 a u Eqw 1\n14 0.5 a u s 1"),
        ("lsf", "bsub", "Job <12> is submitted to queue <q>.", "12",
         "bjobs", "12 u PEND q h\n13 u EXIT q h\n14 u SSUSP q h"),
        ("htcondor", "condor_submit", "Submitting job(s).\n1 job(s) submitted to cluster 12.", "12",
         "condor_q", "12 1\n13 5\n14 7"),
    ],
)  # fmt: skip
def test_replies_of_each_scheduler(
    kind, submit, reply, job_id, lister, listing, commands, tmp_path
):
    commands(**{submit: f"echo '{reply}'", lister: f"echo '{listing}'"})
    settings = {"resources": "m=1"} if kind == "sge" else {}
    assert new_job(kind, tmp_path, **settings).submit() == job_id
    jobs = [new_job(kind, tmp_path, x, **settings) for x in (job_id, "13", "14", "1")]
    assert jobs[0].states(jobs) == [State.LIVING, State.ENDED, State.SUSPENDED, State.UNLISTED]
    commands(**{lister: "echo no answer from the server; exit 1"})
    assert jobs[0].states(jobs) == [State.UNKNOWN] * 4


@pytest.mark.parametrize("settings", [{"queue": "work@far"}, {"directives": "-q @far"}])
def test_a_job_is_looked_for_on_the_server_that_has_it(settings, commands, tmp_path):
    commands(qstat='[ "$1" != @far ] || echo 12.far a u 0 Q work')
    sent = new_job("pbs", tmp_path, "12.far", **settings)
    assert sent.states([sent]) == [State.LIVING]


def test_only_a_long_absence_from_the_listings_ends_a_job(tmp_path, monkeypatch):
    def verdicts(*listings):
        waiting = new_job("pbs", tmp_path, "12")
        for seconds, state in listings:
            with monkeypatch.context() as patch:
                patch.setattr(time, "monotonic", lambda seconds=seconds: seconds)
                verdict = waiting.has_ended(state)
            yield verdict

    absent, listed, unknown = State.UNLISTED, State.LIVING, State.UNKNOWN
    assert list(verdicts((0, absent), (100, absent), (121, absent))) == [False, False, True]
    assert list(verdicts((0, listed), (500, absent), (511, absent))) == [False, False, True]
    assert not any(verdicts((0, absent), (9, listed), (500, absent), (530, listed), (999, unknown)))


def test_a_job_that_is_listed_late_is_kept_and_one_that_vanishes_is_told(
    commands, tmp_path, monkeypatch
):
    monkeypatch.setattr(job, "LONGEST_GAP", 0)
    only_the_third = '[ "$(wc -l < qstat.calls)" -ne 3 ] || echo 7.head a u 0 Q work'
    commands(qsub="echo 7.head", qstat=only_the_third, qdel="wc -l < qstat.calls > listings")
    with pbs(tmp_path) as cluster, pytest.raises(ow.ClusterError, match=r"7\.head ended before"):
        cluster.wait()
    assert int((tmp_path / "listings").read_text()) == 5
    assert len((tmp_path / "qsub.calls").read_text().splitlines()) == 1


def test_a_cluster_is_of_use_before_all_its_jobs_are_submitted(commands, tmp_path):
    commands(qsub="sleep 0.2; echo $(wc -l < qsub.calls).a", qstat="", qdel="")
    pbs(tmp_path, jobs=200).close()
    submitted = len((tmp_path / "qsub.calls").read_text().splitlines())
    assert len((tmp_path / "qdel.calls").read_text().split()) == submitted < 200


def test_a_limit_on_jobs_leaves_a_smaller_cluster(commands, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(patience, "LONGEST_SILENCE", 600)
    two_only = (
        "n=$(wc -l < qsub.calls); [ $n -le 2 ] || { echo over the limit; exit 1; }; echo $n.a"
    )
    commands(qsub=two_only, qstat="", qdel="")
    with pbs(tmp_path, jobs=50):
        until(lambda: "with 2 jobs for now, since qsub refused: over the limit" in caplog.text)
    assert len((tmp_path / "qsub.calls").read_text().splitlines()) == 3
    assert (tmp_path / "qdel.calls").read_text() == "1.a 2.a\n"


@pytest.mark.parametrize(
    ("conf", "parameters", "settings", "booked"),
    [
        ("", "", {}, "rusage[mem=16384]"),
        ("LSF_UNIT_FOR_LIMITS=KB", "", {}, "rusage[mem=16777216]"),
        ('#LSF_UNIT_FOR_LIMITS=MB\nLSF_UNIT_FOR_LIMITS="GB"', "", {}, "rusage[mem=16]"),
        ("LSF_UNIT_FOR_LIMITS=MB", "RESOURCE_RESERVE_PER_TASK = Y", {}, "rusage[mem=2048]"),
        ("", "", {"resources": "rusage[tmp=1:mem=5]"}, "rusage[tmp=1:mem=5]"),
    ],
)
def test_lsf_books_memory_in_the_sites_units(
    conf, parameters, settings, booked, commands, tmp_path
):
    (tmp_path / "lsf.conf").write_text(conf)
    commands(bparams=f"echo '{parameters}'")
    script = driver_job.script(profiles.find("lsf", cores=8, memory="16GiB", **settings))
    assert [line for line in script.splitlines() if "rusage" in line] == [f'#BSUB -R "{booked}"']


def test_htcondor_runs_a_worker_from_its_description(commands, tmp_path):
    run_it = f"""cat > description
cd {tmp_path}/logs; ./$(sed -n 's/^executable = //p' ../description) > /dev/null 2>&1 &
echo $! > ../pid; echo '1 job(s) submitted to cluster 5.'"""
    commands(condor_submit=run_it, condor_q="echo 5 2", condor_rm="kill $(cat pid)")
    places = {"folder": tmp_path / "keys", "logs": tmp_path / "logs", "host": "127.0.0.1"}
    size = {"cores": 1, "memory": "1GB", "walltime": "10m"}
    with ow.cluster("htcondor", **places, **size, directives="+Flavour = 1") as cluster:
        assert cluster.client.submit(abs, -3).result(120) == 3
    description = (tmp_path / "description").read_text().splitlines()
    wanted = "MY.DaskWorkerMemory = 1000000000", "allowed_execute_duration = 600", "+Flavour = 1"
    assert set(wanted) <= set(description)
    assert (tmp_path / "condor_rm.calls").read_text() == "5\n"
