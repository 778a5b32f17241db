"""Reads what omicwb stores by docs/format.md alone, and checks what that page promises.

It must import nothing of omicwb.
"""

import base64
import contextlib
import gzip
import itertools
import json
import re
import sqlite3
import struct
import unicodedata
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from pyarrow import orc

PAGE = (Path(__file__).parents[1] / "docs/format.md").read_text()
LETTERS = {"dna": ("ACGT", 2), "protein": ("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 5)}


def stored_manifest(folder, number):
    path = folder / f"_manifests/{number:08d}.json"
    if path.exists():
        manifest = json.loads(path.read_text())
    else:
        bundle = folder / f"_manifests/older/{number - number % 64:08d}.jsonl.gz"
        manifest = json.loads(gzip.decompress(bundle.read_bytes()).split(b"\n")[number % 64])
    version = 2 if manifest.get("follows") else 1
    version = 3 if "times_grown" in manifest["properties"] else version
    assert (manifest["format"], manifest["format_version"]) == ("omicwb", version)
    checksum = manifest.pop("crc32")
    assert checksum == zlib.crc32(
        json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()
    )
    return manifest


def manifest_of(folder):
    """The newest manifest, with the parts of all that it follows."""
    newest = max(int(x.stem) for x in folder.glob("_manifests/*.json"))
    manifest = earlier = stored_manifest(folder, newest)
    while follows := earlier.get("follows"):
        earlier = stored_manifest(folder, follows["number"])
        assert earlier["provenance"]["run"] == follows["run"]
        manifest["parts"] = earlier["parts"] + manifest["parts"]
    return manifest


def check_spans(data, checks):
    start = previous = 0
    for length, checksum in struct.iter_unpack("<II", checks):
        assert zlib.crc32(data[start : start + length], previous) == checksum
        start, previous = start + length, checksum
    assert start == len(data)


def parts_of(folder, manifest):
    for part in manifest["parts"]:
        own, path = part["properties"], folder / part["path"]
        if "file" in own:
            path = Path(manifest["properties"]["location"], own["file"])
        data = path.read_bytes()
        assert (len(data), zlib.crc32(data)) == (part["bytes"], part["crc32"])
        if "checks" in own:
            check_spans(data, base64.b64decode(own["checks"]))
        yield part, pa.BufferReader(data)


def spelled(kmer, properties):
    letters, bits = LETTERS[properties["alphabet"]]
    number = int.from_bytes(kmer, "big") if isinstance(kmer, bytes) else kmer
    return "".join(letters[(number >> bits * i) % 2**bits] for i in range(properties["k"]))[::-1]


def joined(values, width=8):
    return b"".join(x if type(x) is bytes else x.to_bytes(width, "little") for x in values)


def schema_of(properties):
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(properties["arrow_schema"])))


def placer(properties):
    """The page's own `place`, with the high half of another ordering where there is one."""
    exec(re.search(r"def place.*?\n\n\n", PAGE, re.DOTALL)[0], defined := {})
    placement, alphabet, canonical = map(properties.get, ["placement", "alphabet", "canonical"])
    (letters, bits), ordering, m = LETTERS[alphabet], placement["ordering"], placement["m"]
    if "frequencies" in placement:
        classes = zlib.decompress(base64.b64decode(placement["frequencies"]))

    def strands(text):
        return [text, text.translate(str.maketrans("ACGT", "TGCA"))[::-1]][: 1 + canonical]

    def pack(text):
        return sum(letters.index(x) << bits * i for i, x in enumerate(reversed(text)))

    def h(text):
        return (pack(min(strands(text))) ^ 0xA5C3965A) * 0x9E3779B1 % 2**32

    def windows(text, size):
        return [text[i : i + size] for i in range(len(text) - size + 1)]

    def rank(mmer):
        x = pack(min(strands(mmer)))
        if ordering == "lexicographic":
            return x
        if ordering == "signature":
            barred = r".AA|^ACA|TGT$|TT.$"
            return min(pack(y) + 2**20 * bool(re.search(barred, y)) for y in strands(mmer))
        smers = list(map(h, windows(mmer, min(m, 3) if alphabet == "dna" else 1)))
        member = ordering == "frequency" or min(smers) in (smers[0], smers[-1])
        return (classes[x] << 20) + h(mmer) % 2**20 + 2**28 * (not member)

    def place(kmer):
        usual = defined["place"](kmer, alphabet, canonical)
        if ordering == "random":
            return usual
        least = min(map(rank, windows(kmer, m)))
        return (least ^ least >> 15) * 0x85EBCA6B % 2**32 << 32 | usual % 2**32

    return place


def read_kmers(folder):
    manifest, found, start = manifest_of(folder), {}, 0
    place = placer(properties := manifest["properties"])
    for part, data in parts_of(folder, manifest):
        assert int(part["properties"]["first"], 16) == start
        start, file = int(part["properties"]["last"], 16) + 1, pq.ParquetFile(data)
        groups = json.loads(file.metadata.metadata[b"omicwb.row_groups"])
        orders = json.loads(file.metadata.metadata.get(b"omicwb.row_order", "[]"))
        for at, (first, last, rows, checksum) in enumerate(groups):
            kmers, counts = file.read_row_group(at).to_pydict().values()
            assert (len(kmers), zlib.crc32(joined(kmers + counts))) == (rows, checksum)
            texts = [spelled(kmer, properties) for kmer in kmers]
            found.update(zip(texts, counts, strict=True))
            places = list(map(place, texts))
            assert all(int(first, 16) <= x <= int(last, 16) for x in places)
            tops = [x >> 64 - (orders[at] if orders else 0) for x in places]
            assert tops == sorted(tops)
    assert start == 2**64
    assert dict(properties["histogram"]) == Counter(found.values())
    return found


def read_set(folder):
    """The counts of each finished sample."""
    return {
        x["name"]: read_kmers(table)
        for x in manifest_of(folder / "_samples")["properties"]["samples"]
        if any((table := folder / x["folder"]).glob("_manifests/*.json"))
        and manifest_of(table)["provenance"]["run"] != x["replaces"]
    }


def read_matrix(folder):
    """The counts of each sample."""
    manifest = manifest_of(folder)
    place = placer(properties := manifest["properties"])
    names = [x["name"] for x in properties["samples"]]
    found = {name: {} for name in names}
    for part, data in parts_of(folder, manifest):
        file = pq.ParquetFile(data)
        groups = json.loads(file.metadata.metadata[b"omicwb.row_groups"])
        assert sum(x[4] for x in groups) == part["properties"]["kmers"]
        for at, (first, last, rows, checksum, distinct) in enumerate(groups):
            kmers, samples, counts = file.read_row_group(at).to_pydict().values()
            numbers = list(map(names.index, samples))
            assert zlib.crc32(joined(kmers + counts) + joined(numbers, 4)) == checksum
            pairs = zip(kmers, numbers, strict=True)
            runs = [[x for _, x in run] for _, run in itertools.groupby(pairs, lambda x: x[0])]
            assert (len(kmers), len(runs)) == (rows, distinct) and runs == list(map(sorted, runs))
            for kmer, sample, count in zip(kmers, samples, counts, strict=True):
                found[sample][text := spelled(kmer, properties)] = count
                assert int(first, 16) <= place(text) <= int(last, 16)
                assert place(text) % 2**32 < 2**32 // properties["scaled"]
    return found


def read_rows(folder, order=0):
    manifest = manifest_of(folder)
    properties = manifest["properties"]
    schema = schema_of(properties)
    rows = []
    for part, data in parts_of(folder, manifest):
        own = part["properties"]
        if own.get("order", 0) != order or "aside" in own:
            continue
        if manifest["kind"] == "jsonl":
            codec = "zstd" if part["path"].endswith(".zst") else "gzip"
            lines = pa.CompressedInputStream(data, codec).read().splitlines()
            found = list(map(json.loads, lines))
        else:
            engine = orc if properties.get("layout", {}).get("format") == "orc" else pq
            found = engine.read_table(data).to_pylist()
        assert len(found) == part["rows"]
        constants = {x: own["constants"][x] for x in properties.get("constant_columns", ())}
        rows += [row | constants for row in found]
    return pa.Table.from_pylist(rows, schema)


def type_of(name):
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"decimal128\((\d+), (\d+)\)", name):
        return pa.decimal128(*map(int, found.groups()))
    return pa.type_for_alias(name)


def read_array(folder):
    """A row for each cell that is not empty."""
    manifest = manifest_of(folder)
    properties, run = manifest["properties"], folder / manifest["provenance"]["run"]
    listed = {folder / part["path"] for part, _ in parts_of(folder, manifest)}
    assert listed == {x for x in run.rglob("*") if x.is_file()}
    group = zarr.open_group(run, mode="r")
    shape = [x["size"] for x in properties["dimensions"]]
    empty = group[properties["empty"]][...] if properties["empty"] else np.zeros(shape, bool)
    cells = dict(zip(properties["axes"], np.nonzero(~empty), strict=True))
    columns = {x["name"]: cells[x["name"]] + x["low"] for x in properties["dimensions"]}
    for layout in properties, *properties["coordinates"]:
        at = tuple(cells[x] for x in layout["axes"])
        for own in layout["attributes"]:
            assert list(group[own["folder"]].chunks) == layout["chunk"]
            values, kind = group[own["folder"]][...][at], type_of(own["type"])
            nulls = group[own["nulls"]][...][at] if own["nulls"] else None
            if pa.types.is_temporal(kind):
                nulls = values == -(2**63)
                values = values // 86400 if kind == pa.date32() else values
                values = values.astype(f"int{kind.bit_width}")
            elif pa.types.is_floating(kind):
                nulls = np.isnan(values)
            values = np.array(values.tolist(), object) if own["stored"] == "string" else values
            columns[own["name"]] = pa.array(values, mask=nulls).cast(kind)
    schema = pa.schema((x["name"], type_of(x["type"])) for x in manifest["columns"])
    rows = pa.table(columns).select(schema.names).cast(schema)
    assert len(rows) == properties["cells"]
    return rows


def search_text(folder, words):
    """The rows that have all the words, best first, and their scores."""
    manifest, rows = manifest_of(folder), read_rows(folder).to_pylist()
    signs = "[\ufb00-\ufb06\u2080-\u2089]"
    words = re.sub(signs, lambda x: unicodedata.normalize("NFKC", x[0]), words.replace("\xad", ""))
    address = f"{(folder / manifest['parts'][1]['path']).as_uri()}?immutable=1"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as index:
        names = [x[0] for x in index.execute("SELECT * FROM words").description]
        own, searched = ("rank", "rowid", "words"), manifest["properties"]["searched"]
        assert names == [x + "_" * (x.lower() in own) for x in searched]
        query = "SELECT rowid, -bm25(words) FROM words(?) ORDER BY 2 DESC"
        return [rows[at - 1] | {"score": score} for at, score in index.execute(query, [words])]


def read_stream(folder):
    """The rows as they arrived, with `_late`."""
    manifest, tables = manifest_of(folder), []
    stream = manifest["properties"]["stream"]
    schema = schema_of(manifest["properties"]).append(pa.field("_late", pa.bool_()))

    def micros(rows):
        return rows[stream["time"]].to_numpy().astype("M8[us]").astype(int)

    for part, data in parts_of(folder, manifest):
        file, own = pq.ParquetFile(data), part["properties"]
        groups = [file.read_row_group(x).cast(schema) for x in range(file.num_row_groups)]
        assert own["groups"]["rows"] == list(map(len, groups))
        assert own["times"] == [[x.min(), x.max()] for x in map(micros, groups)]
        assert own["late"] == sum(x["_late"].to_numpy().sum() for x in groups)
        tables += groups
    rows = pa.concat_tables(tables)
    newest = np.maximum.accumulate(times := micros(rows))
    assert rows["_late"].to_pylist() == list(times < newest - stream["lateness"])
    assert newest[-1] == stream["newest"]
    return rows


def history_of(folder):
    """Every manifest by its number, with those in a stream's bundles."""
    found = {int(x.stem): json.loads(x.read_text()) for x in folder.glob("_manifests/*.json")}
    for bundle in folder.glob("_manifests/older/*.jsonl.gz"):
        lines = gzip.decompress(bundle.read_bytes()).split(b"\n")
        found |= {at: json.loads(x) for at, x in enumerate(lines, int(bundle.name[:8])) if x}
    return found
