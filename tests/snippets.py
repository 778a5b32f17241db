"""How each page's inline code is run, by tests/docs/test_snippets.py.

A span that begins with `omicwb` runs as a command, and any other as Python, unless a rule of its
page matches all of it. A rule gives the command or the Python to run in its place, with `{}` or
`span` for the span; or says why there is nothing to run.
"""

from typing import NamedTuple

NOTATION = "a shape of data, a type, a formula, a keyword or a sample of a file"
FOREIGN = "another program's command or option"
TESTED = "run by "


class Page(NamedTuple):
    setup: str = ""
    """Python that binds the spans' names. A name in capitals is a command's placeholder, and a
    method with no object is looked up on each of `subjects`, or after a dot on `result`."""
    rules: dict[str, str] = {}  # noqa: RUF012


EVERYWHERE = {
    r"pip install '\.\[(\w+)\]'": "assert span.split('[')[1][:-2] in extras",
    r"ow[\w.]+\(\.\.\.\)": "eval(span[:-5])",
    r"python docs/reference.py": f"{TESTED}test_the_references_are_current",
    r"bd[a-z]+\(\.\.\.\)|[A-Z]+( [A-Z]+)+|[][=]": NOTATION,
}
SCENE = """
reads = ow.kmers.count("examples/reads.fastq.gz", 21, "reads.kmers")
lake = ow.Lake("lake")
lake.save(reads, "project.reads")
for source, file in {
    "uniprot-idmapping": "idmapping.dat", "sif": "signalling.sif", "hpa": "expression.tsv"
}.items():
    lake.load(source, f"examples/biology/{file}", version=1, taxon=9606)
"""
"""What every page's folder starts with, beside `examples`."""
KMERS = """
table = a = b = c = ow.kmers.open(TABLE := "reads.kmers")
kmers = list(table.top(2)["kmer"])
kmer = sequence = KMER = kmers[0]
inputs = write("a.fa", f">a\\n{kmers[0]}\\n>b\\n{kmers[1]}\\n")
(first, last), n, N, min_count, max_count, k = table.ranges()[0], 3, 3, 2, 9, 21
subjects = [table]
"""
GRID = """
arrays = ow.polystore.arrays
rows = data = pa.table({"x": [0, 0, 1], "y": [0, 1, 0], "a": [34.5, 35.5, None], "b": [1, 2, 3]})
arrays.save(lake, rows, "project.a", schema := "[x=0:*, y=0:*]")
A = B = dataset = arrays.open(lake, "project.a")
"""
MATCHES = """
import gzip, re
models = gzip.open("examples/families.hmm.gz", "rt").read()
write("data/pfam/pfam_a.hmm", models), write("my.hmm", models)
names = re.findall(r"NAME +(\\S+)\\nACC +(\\S+)", models)
write("data/pfam/pfam_a.dat", "".join(f"#=GF ID {x}\\n#=GF AC {y}\\n//\\n" for x, y in names))
def scan(libraries={"pfam": "data/pfam"}, **options):
    return ow.annotate.scan("examples/proteins.faa", libraries, **options)
"""
ANNOTATE = "omicwb annotate examples/proteins.faa -l pfam=data/pfam {}"

PAGES = {
    "README.md": Page(rules={"conda .*": FOREIGN}),
    "examples/README.md": Page(
        rules={
            "jupyter lab": FOREIGN,
            "python examples/study.py s3://lab/results --cluster slurm": (
                f"{TESTED}test_the_study_on_slurm_and_s3_has_the_answer_of_a_laptop"
            ),
        }
    ),
    "docs/annotate.md": Page(
        MATCHES + "subjects = [matches := scan()]; id, file = 'protein1', 'a.png'",
        {
            "apt .*": FOREIGN,
            r"\(id, sequence\)": NOTATION,
            "--(option|type) .*": ANNOTATE,
            r"\w+=.*": "scan({})",
        },
    ),
    "docs/api.md": Page(
        MATCHES + GRID + "low, high, before, after = 0, 1, 1, 1",
        {
            r"provenance\[.*": "lake['master.sif'].{}",
            r"to_pandas\(\)": "ow.polystore.text.save(lake, rows, name).{}",
            "mode=.*": "lake.save(rows, name, {})",
            r'\{"pfam": \{.*': "scan(options={})",
            r'\{"pfam".*': "scan({})",
            r'attrs\["tables"\]': "ow.biology.map_ids(lake, ['TP53'], 'uniprot').{}",
            r"attrs\[.*": "lake.sql('SELECT 1').df().{}",
            r"avg\(salinity\) .*": "arrays.aggregate(A.rename(a='salinity'), span)",
            r"\(low, high\)": "arrays.between(A, x={})",
            r"\(before, after\)": "arrays.window(A, 'avg(a)', x={})",
            r"bdrel\(SELECT \.\.\.\)": NOTATION,
        },
    ),
    "docs/architecture.md": Page(
        "from omicwb.clusters.graphs.runner import Runner",
        {
            "OMICWB_BOUNDSCHECK=1": f"{TESTED}.ci/run",
            r"python tests/fuzz.py SECONDS .*|.*=(ByPosition\()?\.\.\..*": NOTATION,
            r"Runner.current\(\.\.\.\).run": "Runner.current().run",
        },
    ),
    "docs/arrays.md": Page(
        GRID
        + """
dataset.to_zarr(FILE := "a.zarr", consolidated=False)
paths, low, high, QUERY = [FILE], 0, 1, "bdarray(project.a)"
subjects, result = [arrays], ow.polystore.query(lake, QUERY)
lake.save({"x": [1.5], "depth": [5.1], "t": ["a"], "a": [pd.Timestamp(0)]}, "project.one")

def afl(text):
    words = {"A": "project.a", "B": "project.a", "test": "a < 35", "x[, digits]": "a, 1"}
    for word in "low", "high", "before", "after":
        words |= {f"x{word}": "1", f"y{word}": "1"}
    return query(f"bdarray({filled(text, words)})")
""",
        {
            r"[xi]=[\d*:]+": "arrays.from_table(rows.take([0, 2]), f'[{span}]')",
            r"<a, b:float>": "arrays.from_table(rows, span + ' [x, y]')",
            r"scan\(A\)": "afl(span), {}",
            r'[a-z_]+\(A(,| as)(?![^()]*=)[^"]*\)': "afl(span)",
            r"on=.*": "cross_join(A, B.rename(a='c', b='d'), {})",
            r"(count|avg)\(.\)": "afl(f'aggregate(A, {span})')",
            r"(iif|round)\(.*": "afl(f'apply(A, c, {span})')",
            r"(substr|regex)\(.*": (
                "afl('apply(project.one, c, %s)' % filled(span, dict(x='t', start=0, length=1)))"
            ),
            r"seconds\(.*": "afl(f'apply(project.one, b, a, c, {span})')",
            r"'2018.*": "afl(f'filter(project.one, a < {span})')",
            r"depth = 5.1": "assert len(afl(f'filter(project.one, {span})'))",
            r"[-+*=!<> ]+|in \(\.\.\.\)|is \[not\] null": NOTATION,
            "omicwb query --save NAME": "{} QUERY",
        },
    ),
    "docs/biology.md": Page(
        """
write("string_proteins.txt", "P04637\\n")
lake.load("hpa", write("b.tsv", open("examples/biology/expression.tsv").read().replace(
    "cerebellum", "brain")), version=2, taxon=9606)
ids = ow.biology.map_ids(lake, ["TP53"], "uniprot")
subjects = [ids, ow.biology.network(lake, ["TP53"], 1)]
""",
        {
            "arrow=True": "ow.biology.map_ids(lake, ['TP53'], 'uniprot', {})",
            "--keep .*": "omicwb map TP53 --to uniprot {}",
            r"1 - x / max\(x\)": NOTATION,
            r"plot\(\)": "subjects[1].{}",
        },
    ),
    "docs/clusters.md": Page(
        """
os.environ["OMICWB_CLUSTERS"] = write("clusters.toml", '[big]\\nkind = "threads"')
subjects = [ow.cluster("threads")]
""",
        {
            "(select|nodes)=": FOREIGN,
            "--cluster big": "omicwb kmers top reads.kmers {}",
            r"ow.cluster\(.*": "{}.close()",
            "--cluster allocation": f"{TESTED}examples/count.slurm",
        },
    ),
    "docs/commands.md": Page(
        """
shutil.copy("examples/reads.fastq.gz", "reads.fastq.gz"), shutil.move("reads.kmers", "host.kmers")
for file in "R1.fq", "R2.fq":
    write(file, f"@a\\n{'AC' * 20}\\n+\\n{'I' * 40}\\n")
run_console("docs/commands.md", "kmers (count|stats|filter) ")
assert open("2.fq").read() == open("R2.fq").read()
"""
    ),
    "docs/equivalents.md": Page(
        MATCHES + "write('a.fna', '>a\\n' + 'GCT' * 40)",
        {
            r"kmc_tools .*|-[a-zA-Z]+ .*|--applications .*": FOREIGN,
            "--cluster slurm": f"{TESTED}test_the_annotation_in_the_manual",
            "--type nucleotide": "omicwb annotate a.fna -l pfam=data/pfam {}",
            "--.*": ANNOTATE,
        },
    ),
    "docs/format.md": Page(
        rules={
            r"json.dumps.*|\(x \^.*|classes\[.*|bm25.*": f"{TESTED}tests/outsider.py",
            r"decimal128.*|timestamp.*|\[.*\]|runs\[\].*": NOTATION,
        }
    ),
    "docs/kmers.md": Page(
        KMERS + "FILE = 'a.png'",
        {
            "packed=True": "table.to_arrow({})",
            r"\w+=\w+": "ow.kmers.count(inputs, 21, {})",
            "(gzip|xz|zstd) .*": FOREIGN,
            "(histo|top|dump) .*": "omicwb kmers {} TABLE",
            "--format .*": "omicwb kmers dump TABLE {}",
        },
    ),
    "docs/lake.md": Page(
        KMERS
        + """
data = {"gene": ["TP53"], "id": ["TP53"], "a": ["X"], "b": ["X"]}
lake.save(data, "project.genes", ids=["gene", "id"])
lake.load("sif", "examples/biology/signalling.sif", name="x", version=1)
subjects = [(result := lake.sql("FROM project.genes")).df()]
ow.polystore.query(lake, "bdrel(FROM bdarray(project.genes))").df()

def where(test):
    return lake.sql(f"FROM project.genes WHERE {test}").fetchall()
""",
        {
            "lake show .*": "omicwb {}",
            "--taxon .*": "omicwb lake sql 'FROM master.sif' {}",
            "= '.*": "assert where('gene ' + span)",
            "LIKE .*": "raises(ow.OmicwbError, where, 'gene ' + span)",
            r"left\(.*": "raises(ow.OmicwbError, where, span)",
            r"a = .*|upper\(.*": "assert where(span)",
            r"lower\(id\)": "assert where(span + ' IS NOT NULL')",
            r"(kmer_\w+|reverse_complement)\(.*": (
                "size = 40 if 'long' in span else 21; words = dict(k=21, text=repr('A' * size));"
                " lake.sql(f'SELECT {filled(span, words)} FROM project.reads LIMIT 1').arrow()"
            ),
            "mode=.*": "lake.save(data, name, {})",
            "tax_id=9606": NOTATION,
        },
    ),
    "docs/limits.md": Page(KMERS),
    "docs/loaders.md": Page(
        """
FILE = write("a.csv", "Screen of May\\n\\nday,n\\n01/02/2024,1\\n02/02/2024,2\\n")
subjects = [lake.load("table", FILE, version=1, dates="dmy")]
""",
        {
            "allow_rejects=True": "lake.load('table', FILE, version=2, dates='dmy', {})",
            "omicwb lake save FILE": "{} NAME",
            "--(dates|decimal|suspect-rows) .*": "omicwb lake save FILE NAME {}",
            "--name sif": "omicwb lake load sif examples/biology/signalling.sif --version 9 {}",
            r"http\(s\)://|# .*|\[\]int|[A-Z][\w:]+( \w+)+": NOTATION,
        },
    ),
    "docs/operations.md": Page(
        KMERS + "write('dump.txt', f'{kmer}\\t2\\n'), write('p.txt', 'MKV\\t2\\n')",
        {
            "query --sequences": "omicwb kmers {} a.fa TABLE",
            "query TABLE.*": "omicwb kmers {}",
            "dump .*": "omicwb kmers {} TABLE -o OUTPUT",
            "subtract .*": "omicwb kmers {} TABLE TABLE -o OUTPUT",
            "--alphabet .*": "omicwb kmers import p.txt -o OUTPUT {}",
            r"ow.kmers.load.*": "inputs = 'dump.txt'; {}",
            r"a( [|&-] b|\.\w+\(.*)": "({}).save(output)",
            "(kmc|kmc_tools|jellyfish|fastq-dump|-ci1) .*": FOREIGN,
            "R1 R2.*|KMER count": NOTATION,
        },
    ),
    "docs/planner.md": Page(
        GRID + "result = ow.polystore.query(lake, text := 'bdarray(aggregate(project.a, max(a)))')",
        {
            "train=True": "ow.polystore.query(lake, text, {}).df()",
            r"IN \(SELECT \.\.\.\)|char\(n\)": NOTATION,
        },
    ),
    "docs/polystore.md": Page(
        """
data = {"t": [pd.Timestamp(0)], "x": [36], "lat1": [0], "lon1": [0], "lat2": [1], "lon2": [1]}
lake.save(data := pd.DataFrame(data), "project.a")
result = ow.polystore.query(lake, QUERY := "bdrel(FROM project.a)")
subjects, to = [ow.polystore], "array"
""",
        {
            r"(hour|great_\w+)\(.*|[tx] > .*": "query(f'bdrel(SELECT {span} FROM project.a)')",
            r"double.*|decimal.*": (
                "rows = 'SELECT [1] AS a' if '[' in span else 'SELECT 1 AS a';"
                " query(f\"bdrel(FROM bdcast(bdrel({rows}), c, '(a {span})'))\")"
            ),
            r"bdcast\(source.*": (
                "words = dict(source='bdrel(SELECT 1 AS a)', name='c', schema='(a int)');"
                " query(f'bdrel(FROM {filled(span, words | dict(target=\"relational\"))})')"
            ),
            r"/\* \*/": "query(f'bdrel({span} FROM project.a)')",
            r"<attribute.*|\(name type.*|\w+=": NOTATION,
        },
    ),
    "docs/postgres.md": Page(
        """
psql(os.environ["LAB_DB"], "CREATE TABLE samples (id int)")
postgres, frame, NAMESPACE, TABLE = ow.polystore.postgres, pd.DataFrame({"a": [1]}), "x", "samples"
""",
        {
            "omicwb postgres link .*": "{} --env LAB_DB",
            r"postgres.write.*": "postgres.link(lake, 'lab', env='LAB_DB', writable=True); {}",
            r'samples \(.*|"CTD Casts"|host=.*|(numeric|decimal)\(.*': NOTATION,
        },
    ),
    "docs/profile.md": Page(
        KMERS,
        {
            "--ploidy .*": "omicwb kmers profile TABLE {}",
            "top --plot": "omicwb kmers {} a.png TABLE",
            r"table.plot_ranks.*": "output = 'b.png'; {}",
        },
    ),
    "docs/samples.md": Page(
        KMERS
        + """
import xarray
study, metric = ow.kmers.count_samples(inputs, 21, "study", by="record"), "jaccard"
subjects = [ow.kmers.compare(study), matrix := ow.kmers.matrix(study, output="m")]
matrix.to_zarr("m.zarr")
""",
        {
            "inputs, by=.*": "ow.kmers.count_samples({}, k=21, output=output)",
            r"plot\(.*": "output = 'a.png'; {}",
            r"\.set_xindex.*": "matrix.to_xarray().drop_indexes('kmer'){}",
            "drop_variables=.*": "xarray.open_zarr('m.zarr', consolidated=False, {})",
        },
    ),
    "docs/streams.md": Page(
        """
rows = pd.DataFrame({"t": [pd.Timestamp(0)], "salinity": [34.0]})
subjects = [stream := ow.polystore.streams.Stream(lake, "cruise.seaflow")]
stream.append(rows)
result = stream.windows("1h")
FILE = write("a.csv", "t,salinity\\n2026-01-01 00:00,35\\n")
source, start, end, count = "a", "1970-01-01", "2030-01-01", 1
size, step, aggregates = "1h", "30min", ["max(salinity)"]
""",
        {
            "--changed .*": "omicwb stream load cruise.seaflow FILE {}",
            "OCEAN TEMP": NOTATION,
            r"(load|follow)\(path.*": "path = FILE; {}",
            "late=.*": "stream.tumble(size, {})",
            r"median\(.*": "stream.tumble(size, span)",
            r"bdstream\(t.*": "query(span)",
            "time = column": (
                'query(f"bdstream(tumble(bdrel(SELECT t AS a, t AS column FROM cruise.seaflow),'
                " '1h', {span}))\")"
            ),
            r"result.save.*": "result = ow.polystore.query(lake, 'bdstream(cruise.seaflow)'); {}",
            r"lake.table\(name\).*": "name = 'cruise.seaflow'; {}",
        },
    ),
    "docs/text.md": Page(
        """
text, SOURCE = ow.polystore.text, "master.sif"
write("reports/GA02.txt", 'ga 02: a phrase, a mixed layer bloom of diazotrophs')
write("reports/GA03.txt", "iron in dust")
text.load(lake, folder := (FOLDER := "reports"), "project.log")
""",
        {
            "omicwb lake show NAME": "omicwb lake show project.log",
            "name:GA.*": "assert len(text.search(lake, 'project.log', span, syntax='fts5'))",
            "bloom slick": "assert len(text.search(lake, 'project.log', span, syntax='any'))",
            'ga 02|"a phrase"|GA-02 .*': "assert len(text.search(lake, 'project.log', span))",
            r"\[row, .*": NOTATION,
            "'end': .*": "query('bdtext({op: scan, table: project.log, range: {%s}})' % span)",
            r"'\(id int.*": (
                "rows = \"bdrel(SELECT 1 AS id, 'a' AS note)\";"
                " query('bdtext({op: rows, table: bdcast(%s, c, %s)})' % (rows, span))"
            ),
        },
    ),
}
