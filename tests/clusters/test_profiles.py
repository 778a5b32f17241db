"""Profiles, the job scripts that they give, and what a job was given."""

import functools
import shlex
import subprocess

import dask
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omicwb as ow
from omicwb.cli import main
from omicwb.clusters import profiles, resources
from omicwb.clusters.graphs.runner import Runner
from omicwb.clusters.jobs import driver_job, scripts, sizes

SITE = {"cores": 8, "memory": "16GiB", "walltime": "1-02:30:00", "queue": "long", "account": "lab"}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("OMICWB_CLUSTERS", f"{tmp_path}/clusters.toml")
    return tmp_path / "clusters.toml"


def directives(kind, **settings):
    script = driver_job.script(profiles.find(kind, **SITE | settings))
    return {line.split(" ", 1)[1] for line in script.splitlines()[1:] if line[0] == "#"}


@pytest.mark.parametrize(
    ("kind", "settings", "wanted"),
    [
        ("slurm", {}, {"-p long", "-A lab", "--cpus-per-task=8", "--mem=16G", "-t 26:30:00"}),
        ("pbs", {}, {"-q long", "-A lab", "-l select=1:ncpus=8:mem=16GB", "-l walltime=26:30:00"}),
        ("pbs", {"resources": "select=1:ncpus=8:arch=a"}, {"-l select=1:ncpus=8:arch=a"}),
        ("torque", {}, {"-l nodes=1:ppn=8,mem=16384mb", "-l walltime=26:30:00"}),
        (
            "sge",
            {"resources": "h_vmem=2G", "parallel_environment": "shared"},
            {"-q long", "-P lab", "-l h_vmem=2G", "-pe shared 8", "-l h_rt=26:30:00", "-cwd"},
        ),
        ("lsf", {}, {"-q long", '-P "lab"', "-n 8", '-R "span[hosts=1]"', "-W 26:30"}),
    ],
)
def test_each_scheduler_is_asked_for_the_profile(kind, settings, wanted):
    assert wanted <= directives(kind, **settings)


def test_directives_are_added_and_skipped():
    found = directives("slurm", skip_directives="--mem", directives=["--mem-per-cpu=2G"])
    assert [line for line in found if "--mem" in line] == ["--mem-per-cpu=2G"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_argument_stays_text(text):
    script = scripts.job_script(profiles.Profile("slurm", python="echo"), "", [], "m", [text])
    assert shlex.split(script[script.index("exec echo") :])[-1] == text


def test_a_script_runs_its_setup_and_holds_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1:9")
    monkeypatch.setenv("AWS_PROFILE", "$(touch x)")
    profile = profiles.find("pbs", python="echo", setup='echo "$AWS_PROFILE"')
    script = scripts.job_script(profile, "", [], "m", ["`touch x`; a"])
    assert "hunter2" not in script
    shown = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env={}, text=True)
    assert shown == "$(touch x)\n-P -m m `touch x`; a\n"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("2:00:00", 7200), ("1-00:00:30", 86430), ("90m", 5400), ("1.5 Hours", 5400), ("2d", 172800)],
)
def test_walltimes(text, seconds):
    assert profiles.find("slurm", walltime=text).walltime == seconds


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("slrum", {}, "did you mean slurm"),
        ("slurm", {"wall_time": "2h"}, "did you mean walltime"),
        ("slurm", {"walltime": "2:00"}, "like 2:00:00"),
        ("slurm", {"walltime": 120}, "like 2:00:00"),
        ("slurm", {"memory": 32}, "like 2GB"),
        ("slurm", {"cores": 16, "memory": "1GB"}, "needs --memory"),
        ("slurm", {"jobs": 0}, "from 1 to"),
        ("slurm", {"jobs": 2, "min_jobs": 3}, "min_jobs"),
        ("slurm", {"queue": "a\nrm -rf x"}, "one word"),
        ("slurm", {"account": "a --uid=0"}, "one word"),
        ("pbs", {"resources": "a\nrm -rf x"}, "one line"),
        ("sge", {}, "h_vmem"),
        ("slurm", {"directives": "--time=10:00"}, "set `walltime`"),
        ("slurm", {"directives": "-M other"}, "SLURM_CLUSTERS"),
        ("slurm", {"folder": "$UNSET_HERE/x"}, "not set"),
        ("processes", {"queue": "long"}, "does not apply"),
        ("allocation", {}, "only inside a job"),
        (7, {}, "not int"),
    ],
)
def test_bad_settings(kind, settings, message, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)
    with pytest.raises(ow.UsageError, match=message):
        ow.cluster(kind, **settings)


def test_a_profile_as_people_save_it(saved):
    text = (
        '[Lab]\r\nKind = "SLURM"\r\nmin-jobs = 0\r\njobs = 4\r\nwalltime = 02:00:00\r\naccount = 12'
    )
    saved.write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert profiles.find("lab", jobs=9) == profiles.Profile(
        "slurm", jobs=9, min_jobs=0, walltime=7200, account="12"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lab]\nkind = slurm", "line 2"),
        ('kind = "slurm"', "under a heading"),
        ("[lab]\njobs = 2", r"\[lab\].*needs a kind"),
        ('[lab]\nkind = "slurm"\ncore = 2', r"\[lab\].*did you mean cores"),
    ],
)
def test_a_bad_profile_names_its_place(saved, text, message):
    saved.write_text(text)
    with pytest.raises(ow.UsageError, match=message):
        profiles.find("lab")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["a.fq", "--submit"], "need --cluster"),
        (["a.fq", "--submit", "--cluster", "processes"], "of the kinds"),
        (["-", "--submit", "--cluster", "slurm"], "pipe"),
        (["/dev/fd/63", "--submit", "--cluster", "slurm"], "pipe"),
        (["s3://me:hunter2@b/a.fq", "--submit", "--cluster", "slurm"], "secret"),
    ],
)
def test_what_cannot_be_submitted(args, message, capsys):
    assert main(["kmers", "count", "-k21", "-o", "out", *args]) == 2
    shown = capsys.readouterr().err
    assert message in shown
    assert "hunter2" not in shown


JOBQUEUE = """
jobqueue:
  slurm:
    cores: 6
    memory: 12GiB
    job-mem: 100G
    queue: old
    walltime: '00:30:00'
    log-directory: /my logs
    job-extra-directives: ['--qos=low']
    job-script-prologue: ['module load python']
  pbs: {resource-spec: 'select=1:ncpus=36', walltime: 12:00:00}
  lsf: {walltime: '02:30', project: lab}
"""


def test_jobqueue_yaml_fills_in_what_a_profile_leaves_out(tmp_path, monkeypatch):
    (tmp_path / "jobqueue.yaml").write_text(JOBQUEUE)
    collect = functools.partial(dask.config.collect, [str(tmp_path)])
    monkeypatch.setattr(dask.config, "collect", collect)
    with dask.config.set({"jobqueue.slurm.job-mem": "100G"}):
        script = driver_job.script(profiles.find("slurm", queue="new")).splitlines()
    wanted = "-p new", "--cpus-per-task=6", "--mem=12G", "-t 00:30:00", "--qos=low"
    assert {f"#SBATCH {line}" for line in wanted} | {"module load python"} <= set(script)
    assert "exec >>'/my logs/ow-RUN-0.log' 2>&1" in script
    assert profiles.find("lsf") == profiles.Profile("lsf", walltime=9000, account="lab")
    assert profiles.find("pbs", walltime="1h").resources == "select=1:ncpus=36"
    assert profiles.find("pbs", walltime="1h", cores=2).resources is None
    with pytest.raises(ow.UsageError, match=r"jobqueue\.yaml.*walltime"):  # YAML made it a number
        profiles.find("pbs")


def test_the_nodes_of_an_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-3]")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "16(x2),4")
    monkeypatch.setattr(sizes, "call", lambda *_: "n1\nn2\nn3\n")
    assert sizes.allocated_nodes() == {"n1": 16, "n2": 16, "n3": 4}


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/memory.max": 400 << 20, "job/step/memory.max": "max",
                          "job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}),
        ("4:memory:/job/step\n1:cpu,cpuacct:/job",
         {"memory/job/memory.limit_in_bytes": 400 << 20, "cpu,cpuacct/cpu.cfs_quota_us": -1,
          "cpu,cpuacct/cpu.cfs_period_us": 100000, "cpu,cpuacct/job/cpu.cfs_quota_us": 300000,
          "cpu,cpuacct/job/cpu.cfs_period_us": 100000}),
    ],
)  # fmt: skip
def test_defaults_come_from_the_job_and_not_the_node(membership, limits, tmp_path, monkeypatch):
    for name, value in (limits | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "cpu_count", lambda: 128)
    assert (resources.given_cores(), resources.given_memory()) == (3, 400 << 20)
    runner = Runner.current()
    assert runner.threads * runner.task_memory + resources.PROCESS_MEMORY < 400 << 20
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert resources.given_cores() == 1
