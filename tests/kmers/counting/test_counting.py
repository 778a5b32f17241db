"""What surrounds a count: its options, its output, its scratch space and its balance."""

import os
import pickle
import random

import numpy as np
import pytest

import naive
import omicwb as ow
from omicwb.kmers.counting import stages
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import Level, Shuffle, Stretch
from omicwb.lake.fs import files
from support import TINY, count_bytes, counts_of, dna, fasta, fastq, reads, sizes

PROTEIN = b">p\nMKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "1 to 256"),
        ({"k": 257}, "1 to 256"),
        ({"k": 3.5}, "whole number"),
        ({"k": 33, "alphabet": "protein"}, "1 to 32"),
        ({"alphabet": "rna"}, "dna or protein"),
        ({"alphabet": "protein", "canonical": True}, "reverse strand"),
        ({"canonical": "no"}, "True or False"),
        ({"min_count": 5, "max_count": 4}, "--max-count"),
        ({"min_quality": 94}, "--min-quality"),
        ({"threads": 0}, "--threads"),
        ({"memory": "lots"}, "--memory"),
        ({"memory": "50MB"}, "at least"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(ow.UsageError, match=message):
        count_bytes(tmp_path, b">r\nACGT\n", **{"k": 3} | options)
    assert os.listdir(tmp_path) == ["input"]


@pytest.mark.parametrize("copies", [1, 200_000])
def test_proteins_given_as_dna(tmp_path, copies):
    with pytest.raises(ow.InputError, match="--alphabet protein"):
        count_bytes(tmp_path, PROTEIN * copies, 3)


def test_a_quality_filter_on_fasta_is_refused(tmp_path):
    with sizes(**TINY), pytest.raises(ow.InputError, match=r"FASTA.*--min-quality"):
        count_bytes(tmp_path, fasta(reads(50)), 3, min_quality=20)


def test_a_failed_run_leaves_the_old_table_whole(tmp_path):
    old = count_bytes(tmp_path, fasta(["ACGTT"]), 3)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(ow.ConflictError, match="--force"):
        ow.kmers.count(tmp_path / "input", 4, old.path)
    with pytest.raises(ow.InputError):
        count_bytes(tmp_path, b"@cut\nACGT\n+\n", 3)
    assert sorted(tmp_path.rglob("*")) == before
    assert counts_of(ow.kmers.open(old.path)) == naive.count(["ACGTT"], 3)


def test_scratch_is_made_private_and_removed(tmp_path, monkeypatch):
    modes, run = [], stages.Job.run
    monkeypatch.setattr(
        stages.Job,
        "run",
        lambda job, *a: modes.append(os.stat(job.scratch).st_mode) or run(job, *a),
    )
    count_bytes(tmp_path, fasta(reads(20)), 21, scratch=tmp_path / "new" / "scratch")
    assert [mode & 0o777 for mode in modes] == [0o700]
    assert os.listdir(tmp_path / "new" / "scratch") == []


def test_poly_a_satellites_and_amplicons_overload_no_task(tmp_path, monkeypatch):
    chance, satellite, amplicon = random.Random(0), dna(171, 1) * 2, dna(150, 2)
    repeats = [
        s
        for _ in range(2500)
        for s in ("A" * 150, satellite[chance.randrange(171) :][:150], amplicon)
    ]
    sequences = reads(15_000, 150, 2_000_000) + repeats
    chance.shuffle(sequences)
    loads, even_tasks = [], plan.even_tasks

    def observed(stretches, per_task):
        shuffles = {shuffle.level: shuffle for _, shuffle in stretches}
        tasks = even_tasks(stretches, per_task)
        loads.extend(
            sum(shuffles[s.level].sizes[s.first : s.stop].sum() for s in task) for task in tasks
        )
        return tasks

    monkeypatch.setattr(plan, "even_tasks", observed)
    with sizes(least_task_records=1000, batch_records=1000):
        table = count_bytes(tmp_path, fasta(sequences), 31, threads=2)
    assert table.stats().max_count == 2500 * 120
    assert len(loads) >= 20
    assert max(loads) <= 1.25 * np.mean(loads)
    assert sum(loads) < 15_000 * 14, "the repeats did not collapse"


@pytest.mark.parametrize("k", [5, 31, 256])
@pytest.mark.parametrize("text_bytes", [10**3, 10**9, 10**13])
def test_planned_buffers_fit_the_memory_at_any_size(k, text_bytes):
    spec, memory = Spec(k, "dna", True), 60 << 20
    chosen = plan.choose_sizes(spec, text_bytes, 2, memory)
    assert chosen.run_records * (2 * spec.record_bytes + 8) < memory
    rows = (chosen.bin_rows + chosen.group_rows) * (8 * spec.words + 16)
    assert 2 * chosen.bucket_records * spec.record_bytes + rows < memory


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("memory", [380 << 20, 4 << 30])
@pytest.mark.parametrize("text_bytes", [10**11, 10**13])
def test_large_inputs_plan_into_few_tasks_and_large_reads(text_bytes, memory, remote):
    chosen = plan.choose_sizes(Spec(31, "dna", True), text_bytes, 1000, memory)
    records, level = text_bytes // 25, Level.top(chosen.index_bits)
    shuffle = Shuffle(level, [], np.full(2**level.index_bits, records >> level.index_bits))
    per_task = plan.task_records(records, 1000, chosen)
    tasks = plan.even_tasks([(Stretch(level, 0, len(shuffle.sizes)), shuffle)], per_task)
    assert plan.crowded_buckets(shuffle, per_task, chosen) == []
    assert 1000 < len(tasks) < 50_000
    assert len(pickle.dumps(tasks)) < 5_000_000
    spilled = max(records // chosen.run_records, text_bytes // chosen.piece_bytes)
    batch = 16 * min(per_task, chosen.batch_records)
    while (step := plan.files_per_merge(spilled, batch, remote)) > 1:
        spilled = -(-spilled // step)
    assert batch / spilled > (400_000 if remote else 32_000)


def test_many_spill_files_are_merged(tmp_path, monkeypatch):
    counted, count_range = [], stages.count_range
    monkeypatch.setattr(
        stages, "count_range", lambda *a: counted.extend(a[1].values()) or count_range(*a)
    )
    sequences = reads(1500) + [dna(31)] * 3000
    with sizes(**TINY):
        assert counts_of(count_bytes(tmp_path, fasta(sequences), 21)) == naive.count(sequences, 21)
    assert 0 < max(map(len, counted)) <= plan.MOST_MERGED


@pytest.mark.parametrize("workers", [False, True])
def test_input_scratch_and_output_on_s3(bucket, workers, request):
    if workers:
        request.getfixturevalue("client")
    sequences = reads(120)
    for name, data in {
        "a.fq": fastq(sequences[:60]),
        "b.fq.gz": naive.bgzf(fastq(sequences[60:]), 900),
    }.items():
        with files.open_write(f"{bucket}/reads/{name}") as file:
            file.write(data)
    ow.kmers.count(f"{bucket}/reads/a.fq", 5, f"{bucket}/t")
    with sizes(piece_bytes=5000, least_task_records=500):
        ow.kmers.count(f"{bucket}/reads/*", 21, f"{bucket}/t", force=True)
    table = ow.kmers.open(f"{bucket}/t")
    table.verify()
    assert counts_of(table) == naive.count(sequences, 21)
    assert files.expand(f"{bucket}/t/data-*/*") == table.files
    assert "dummy-secret" not in files.read_bytes(f"{bucket}/t/_manifests/00000002.json").decode()
    with pytest.raises(ow.InputError, match=r"missing\.fq"):
        ow.kmers.count(f"{bucket}/missing.fq", 5, f"{bucket}/u")
