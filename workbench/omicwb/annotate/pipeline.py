"""Check the request for a scan, and run its stages now or make a Dask collection of them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from omicwb.annotate import stages
from omicwb.annotate.analysis import Analysis
from omicwb.annotate.downloads import fetched, lake_for
from omicwb.annotate.genes import calling, genomes
from omicwb.annotate.genes.reading import Genes
from omicwb.annotate.genes.translation import STANDARD_CODE
from omicwb.annotate.inputs import orfs
from omicwb.annotate.installation import Installation
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.libraries import KINDS, find, kind_name, needs_files
from omicwb.annotate.results import Matches
from omicwb.annotate.search.processes import runner_for
from omicwb.annotate.stages import Outputs, Reader, Search
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import UsageError, whole_number
from omicwb.lake.catalog import Catalog
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.collections import as_sources
from omicwb.lake.scratch.temporary import default_parent, scratch_folder, with_access_check

Libraries = Mapping[str, files.PathLike | None] | Iterable[files.PathLike] | files.PathLike
_TYPES = {"p": "protein", "protein": "protein", "n": "nucleotide", "nucleotide": "nucleotide"}
_MIN_ORF, _LARGEST_MIN_ORF = 20, 100_000


def scan(
    inputs: Any = None,
    libraries: Libraries | None = None,
    output: files.PathLike | Iterable[files.PathLike] | None = None,
    *,
    data: files.PathLike | None = None,
    plot: tuple[str, files.PathLike] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    fast: bool = False,
    interpro: files.PathLike | None = None,
    goterms: bool = False,
    pathways: bool = False,
    sequence_type: str | None = None,
    genetic_code: int | None = None,
    mito_code: int | None = None,
    min_orf: int | None = None,
    genes: bool = False,
    meta: bool = False,
    gff: files.PathLike | None = None,
    samples: Any = None,
    one_genome: bool = False,
    lake: files.PathLike | Catalog | None = None,
    use_lookup: bool = True,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: files.PathLike | None = None,
    force: bool = False,
    progress: bool = True,
    compute: bool = True,
) -> Any:
    """Find the families and domains of proteins. No sequence is searched twice.

    Searches run on the current cluster. The results are in input order, and stay on disk until
    they are asked for. If some sequences cannot be searched, the others are stored and written,
    and then `IncompleteError` is raised.

    Args:
        inputs: Paths, URLs or globs of FASTA files; or a Dask bag, a DataFrame or a lake table
            with the columns `id` and `sequence`; or a dict of sequences by id.
        libraries: Such as `{"pfam": "data/pfam", "mine": "my.hmm"}`. `"pfam"` alone is the
            one that `fetch` stored, which is the default without `data`.
        output: Files to write, ending in `.tsv`, `.gff3`, `.json`, `.xml` or `.faa`, and perhaps
            `.gz`. With `{genome}` in a name, each genome gets a file.
        data: The data folder of InterProScan 5 or 6. All its libraries are searched, unless
            `libraries` chooses some by their names alone.
        plot: A protein's id or MD5, and a `.png`, `.svg` or `.pdf` file to draw it in.
        options: For each library, such as `{"pfam": {"overlap": "clan"}}`.
        fast: Search HMMER3 libraries several times as fast, and miss a few weak matches.
        interpro: The folder of InterPro's mappings. By default, those that `fetch` stored.
        goterms: Fail unless GO terms can be given. They are given whenever they can be.
        pathways: Likewise for pathways.
        sequence_type: `protein` or `nucleotide`. By default, the first records decide.
        genetic_code: NCBI's number of the code that translates nucleotides. By default 1, or 11
            for called genes. A gene model's own `transl_table` comes first.
        mito_code: The code of gene models on a mitochondrion, such as `MT`, that state none.
        min_orf: The fewest residues in an open reading frame; by default 20.
        genes: Call the genes of prokaryotes with Prodigal. Each file is a genome.
        meta: Call the genes of metagenomes, with Prodigal's ready models.
        gff: A GFF3 or GTF file with the gene models of the one genome in `inputs`.
        samples: In place of `inputs`, a sheet or a DataFrame with the columns `sample`, `fasta`,
            and perhaps `gff` and metadata. The genes of a row without a `gff` are called.
        one_genome: Refuse several genomes before the search, as `write` to one file would after it.
        lake: Where results are kept. By default OMICWB_LAKE, or else the user's cache folder.
        use_lookup: If False, search everything, and store nothing.
        threads: By default, as many as the process may use.
        memory: A limit such as `"2GB"`; on a cluster, per worker.
        scratch: Where temporary files go. On a cluster, all workers must reach it.
        force: Replace outputs that exist.
        progress: Report on stderr when the run is long.
        compute: If False, search and write nothing yet, and give a Dask collection whose result
            is the `Matches`. Its workers must reach the inputs, the outputs and the lake.
    """
    kind = _TYPES.get(str(sequence_type).lower())
    if sequence_type is not None and kind is None:
        raise UsageError(f"--type must be protein or nucleotide, not {sequence_type!r}")
    for code in genetic_code, mito_code:
        if code is not None:
            orfs.codon_tables(code)
    if mito_code is not None and gff is None and samples is None:
        raise UsageError("--mito-code is for gene models; give --gff too, or use --genetic-code")
    if (inputs is None) == (samples is None):
        raise UsageError("give either some FASTA files, or a sheet with --samples")
    finder = _genes(genes, meta, gff, samples, genetic_code, mito_code)
    if finder:
        if kind == "protein" or min_orf is not None:
            raise UsageError("--type protein and --min-orf are not for genes; leave them out")
        kind = "nucleotide"
        if finder.sheet:
            inputs = list({one.url: None for genome in finder.sheet for one in genome.sources})
    min_orf = _MIN_ORF if min_orf is None else min_orf
    min_orf = whole_number("--min-orf", min_orf, 1, _LARGEST_MIN_ORF)
    progress = progress and compute
    scratch = None if scratch is None else files.resolve(scratch)
    reader = Reader(kind, genetic_code or STANDARD_CODE, min_orf, finder, scratch, progress)

    home = lake_for(lake)
    installed = None if data is None else Installation(data)
    analyses = _analyses(libraries, installed, options or {}, home)
    if interpro is None and installed:
        interpro = installed.interpro
    if fast:
        analyses = [analysis.in_fast_mode() for analysis in analyses]
    mappings = _interpro(interpro, goterms, pathways, home)
    search = Search(analyses, mappings, home if use_lookup else None, scratch, progress)

    paths = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    outputs = Outputs(paths, plot, one_genome, force, progress)
    outputs.check()

    runner = Runner.current(threads, memory, progress)
    shared = _shared_place(paths, Catalog.given(lake), use_lookup) if runner.client else None
    parent = default_parent(scratch, shared, runner)
    if compute:
        return _scan_now(inputs, reader, search, outputs, runner, parent)
    from omicwb.annotate import lazy  # which loads Dask

    return lazy.scan(inputs, reader, search, outputs, runner, parent)


def _genes(
    genes: bool,
    meta: bool,
    gff: files.PathLike | None,
    samples: Any,
    code: int | None,
    mito_code: int | None,
) -> Genes | None:
    """Check where genes are to come from, if they are wanted."""
    if not all(isinstance(flag, bool) for flag in (genes, meta)):
        raise UsageError("genes and meta are True or False; for a metagenome, give meta=True")
    if not (genes or meta) and gff is None and samples is None:
        return None
    if gff is not None and samples is not None:
        raise UsageError("--gff is for one genome; give the sheet a column gff")
    if gff is not None and (genes or meta):
        raise UsageError("--gff gives the genes, which --genes or --meta would call; choose one")
    if meta and code is not None:
        raise UsageError("--meta chooses a code for each contig; leave out --genetic-code")
    sheet = None if samples is None else genomes.of_sheet(samples)
    if gff is None and not (sheet and all(genome.gff for genome in sheet)):
        calling.pyrodigal()  # so that its lack shows before anything is read
    return Genes(meta, code, mito_code, None if gff is None else genomes.GffFile.at(gff), sheet)


def _scan_now(
    inputs: Any, reader: Reader, search: Search, outputs: Outputs, runner: Runner, parent: str
) -> Matches:
    """Run the stages in this process, and only the searches as tasks."""
    search.interpro.open()  # so that damaged files show before the search
    with outputs.opened() as write, scratch_folder(parent) as folder:
        runner = with_access_check(runner, [folder, *search.urls])
        distinct = reader.read(as_sources(inputs, runner, folder, with_ids=True), runner, folder)
        outputs.check_input(distinct)
        plan = search.plan(distinct, runner.threads, folder)
        with runner_for(plan.batches, search.analyses, runner, folder) as searcher:
            errors = stages.search(plan, searcher, folder)
        matches = search.join(distinct, plan, errors)
        del distinct  # which frees its copy of the sequences
        write(matches)
    outputs.draw(matches)
    return stages.require_complete(matches, stored=search.lake is not None)


def _shared_place(
    paths: list[files.PathLike], lake: Catalog | None, use_lookup: bool
) -> str | None:
    """Choose a place that workers are likely to reach, beside which scratch files can go."""
    urls = [files.resolve(path) for path in paths if not str(path).startswith("/dev/")]
    if lake and (use_lookup or not urls):
        return f"{lake.url}/annotate"
    return urls[0] if urls else None


def _interpro(
    folder: files.PathLike | None, goterms: bool, pathways: bool, lake: Catalog
) -> InterPro:
    if folder is None and (download := fetched(lake, "interpro")):
        folder = download.folder
    wanted = {"GO terms": goterms, "pathways": pathways}
    return InterPro(folder, [what for what, is_wanted in wanted.items() if is_wanted])


def _name_and_path(text: files.PathLike) -> tuple[str, str | None]:
    """Read NAME=PATH, NAME, or a path whose last part is the name."""
    text = os.fspath(text)
    name, sign, path = text.partition("=")
    if sign and "/" not in name:
        return name, path
    if kind_name(name) in KINDS:
        return name, None
    return os.path.basename(text.rstrip("/")).split(".")[0], text


def _analyses(
    given: Libraries | None,
    installed: Installation | None,
    options: Mapping[str, Mapping[str, Any]],
    lake: Catalog,
) -> list[Analysis]:
    if given is None:
        given = [] if installed else "pfam"
    listed = [given] if isinstance(given, str | os.PathLike) else given
    pairs = list(listed.items() if isinstance(listed, Mapping) else map(_name_and_path, listed))
    if installed:
        pairs = installed.libraries(pairs)
    names = [kind_name(name) for name, _ in pairs]
    if not names or len(set(names)) < len(names):
        raise UsageError("give one library or more, each under its own name")
    options = {kind_name(name): value for name, value in options.items()}
    if unused := options.keys() - set(names):
        raise UsageError(f"there are options for {min(unused)}, which is not among the libraries")
    return [_analysis(name, path, options.get(kind_name(name), {}), lake) for name, path in pairs]


def _analysis(
    name: str, path: files.PathLike | None, options: Mapping[str, Any], lake: Catalog
) -> Analysis:
    if path is not None or not needs_files(name):
        return find(name, path, options)
    if download := fetched(lake, kind_name(name)):
        return find(name, download.folder, options, download.version)
    remedy = f"say where {name} is, as in --library {name}=FOLDER"
    if kind_name(name) == "pfam":
        remedy += ", or download it with `omicwb lake fetch-pfam`"
    raise UsageError(remedy)
