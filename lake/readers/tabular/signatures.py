"""Recognise the text formats that are no tables, but could be cut into cells all the same."""

import re

from omicwb.errors import InputError

BYTES_SEEN = 1 << 16
_SEQUENCES = "count its k-mers, annotate it, or use `lake load genome`"
_EXPORT = "export what you need of it as CSV or TSV"
_FEATURE = r"(#.*\n)*+([^\t\n]++\t){3}\d++\t\d++\t[^\t\n]++\t[-+.?]\t[012.]\t"
_FORMATS = {
    "GenBank": (r"LOCUS {2,}\S+ +\d+ +(bp|aa)\b|\S+\.SEQ +Genetic Sequence",
                "use `lake load genbank`"),
    "VCF": (r"##fileformat=VCF", "use `lake load vcf`"),
    "GTF": (_FEATURE + r'[^\s=]+ "', "use `lake load gtf`"),
    "GFF3": (r"##gff-version\s+3|" + _FEATURE + r"[^\s=]+=", "use `lake load gff`"),
    "NCBI's taxonomy": (r"\d+\t\|\t.*\t\|\n", "use `lake load taxonomy`"),
    "EMBL or UniProt": (r"ID   \S.*\n(XX|AC   )", _EXPORT),
    "FASTA": (r"(;.*\n)*+>.*\n++[A-Za-z*.-]++ *\n", _SEQUENCES),
    "FASTQ": (r"@.*\n[A-Za-z.]*+\n\+", _SEQUENCES),
    "SAM": (r"@(HD\tVN|SQ\tSN|RG\tID|PG\tID):", _SEQUENCES),
    "PDB": (r"(HEADER {4}|TITLE {5}|CRYST1 |(REMARK|MODEL|ATOM|HETATM) ++\d+\s)[^\t,]*\n"
            r"[A-Z][A-Z\d ]{5} ", _EXPORT),
    "mmCIF": (r"data_\S*+\s++(#.*\n\s*+)*+(_|loop_)", _EXPORT),
    "HTML or XML": (r"<!--|(?i:<(\?xml|!doctype|html|head|body|meta|table|div|svg)\b)", _EXPORT),
    "OBO": (r"(!.*\n\s*+)*+(format-version:|\[Term\]\nid:)", "use `lake load obo`"),
    "Stockholm, Clustal or NEXUS": (r"# STOCKHOLM|CLUSTAL\b.*alignment|(?i:#NEXUS)", _EXPORT),
    "Newick": (r"\([^;\t]*\)[^;,\t\n]{0,80};\s*+\Z", _EXPORT),
    "HMMER": (r"HMMER[23][/.]", "give it to `annotate` as a library"),
    "Matrix Market": (r"%%MatrixMarket", _EXPORT),
    "PDF or RTF": (r"%PDF-|\{\\rtf", "use `text load`"),
}  # fmt: skip


def refuse_other_formats(name: str, head: bytes) -> None:
    """Raise an error if the first lines of a text show it to be something else than a table."""
    start = head[:BYTES_SEEN].lstrip().decode("latin-1")
    for format, (pattern, remedy) in _FORMATS.items():
        if re.match(pattern, start):
            raise InputError(f"{name} is {format}, and not a table; {remedy}")
