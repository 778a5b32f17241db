"""The data folders of InterProScan 5 and 6 are read as they are, and give the same matches."""

import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import omicwb as ow
from annotating import saved, saved_fasta, write_fasta
from omicwb.annotate.installation import Installation
from omicwb.annotate.libraries import find
from omicwb.lake.fs import files
from support import ROOT, outside, program, run_console

LIBRARIES = "Pfam Gene3D SMART FunFam SFLD PIRSR Hamap ProSitePatterns ProSiteProfiles Coils"
FOLDERS = {
    "pfam/37.3": "mini_db/pfam/38.0",
    "smart/9.0": "mini_db/smart/9.0",
    "gene3d/4.3.0": "mini_db/gene3d/4.3.0",
    "funfam/4.3.0": "analyses/funfam",
    "sfld/4": "analyses/sfld",
    "pirsr/2025_01": "analyses/pirsr",
    "hamap/2025_01": "analyses/hamap",
    "prosite/2025_01": "analyses/prosite",
    "coils/2.2": "analyses/coils",
    "prints/42.0": "analyses/prints",
    "interpro/105.0": "xrefs",
}
pytestmark = pytest.mark.usefixtures("hmmer2")


@pytest.fixture
def hmmer2():
    program("hmm2pfam")


def copy_as_version_5(data):
    for folder, source in FOLDERS.items():
        source = outside(f"annotate/{source}")
        for file in source.rglob("*.gz"):
            (copy := data / folder / file.relative_to(source)).parent.mkdir(0o755, True, True)
            shutil.copyfile(file, copy)
    return data


def split(joined, source, folder, ending):
    """Give each model or profile a file of its own."""
    joined.unlink()
    (folder := joined.parent / folder).mkdir()
    for entry in saved(source).split("//\n")[:-1]:
        accession = re.search(r"(?m)^ACC? +(\w+)", entry)[1]
        (folder / f"{accession}.{ending}").write_text(f"{entry}//")


@pytest.fixture(scope="module")
def version_5(tmp_path_factory):
    return copy_as_version_5(tmp_path_factory.mktemp("version_5"))


@pytest.fixture(scope="module")
def version_6(tmp_path_factory):
    data = copy_as_version_5(tmp_path_factory.mktemp("version[6]"))
    (data / "cath/4.3.0").mkdir(parents=True)
    (data / "gene3d/4.3.0").rename(data / "cath/4.3.0/gene3d")
    (data / "funfam/4.3.0/models").rename(data / "cath/4.3.0/funfam")
    for name in "gene3d", "funfam", "coils":
        shutil.rmtree(data / name)
    for library, name, folder, ending in [
        ("smart/9.0", "smart.HMMs", "hmmer2", "hmm"),
        ("hamap/2025_01", "hamap.prf", "profiles", "prf"),
        ("prosite/2025_01", "prosite_profiles.dat", "prosite_profiles", "prf"),
    ]:
        split(data / library / f"{name}.gz", f"{FOLDERS[library]}/{name}", folder, ending)
    for other_release in "pfam/38.0", "interpro/99.0":
        (data / other_release).mkdir()
    return data


@pytest.fixture(scope="module")
def proteins():
    oracle = saved_fasta("analyses/proteins/oracle.faa")
    return {md5[:6]: oracle[md5] for md5 in oracle if md5.startswith(("F91CB3", "D94DA6"))}


def rows(matches):
    return matches.to_arrow().drop_columns("description").to_pylist()


def test_both_layouts_give_the_same(version_5, version_6, proteins, caplog):
    old = ow.annotate.scan(proteins, data=version_5)
    assert {row["library"] for row in rows(old)} == {*LIBRARIES.split()}
    assert "105.0" in old.interpro.files["entries.json"].url
    assert "Skipping prints: not supported" in caplog.text and "antifam: not in" in caplog.text
    new = ow.annotate.scan(proteins, {"coils": version_5 / "coils"}, data=version_6)
    assert rows(new) == rows(old)
    assert [one.version for one in new.libraries] == [one.version for one in old.libraries]
    assert all(one.version for one in new.libraries)


def test_names_choose_and_what_is_incomplete_is_skipped(version_6, tmp_path, caplog, monkeypatch):
    chosen = ow.annotate.scan({"p": "MKW"}, ["CATH-FunFam", "prosite-patterns"], data=version_6)
    assert list(chosen.summary.searched) == ["FunFam", "ProSitePatterns"]
    assert find("funfam", version_6 / "cath/4.3.0/funfam", {}).key == chosen.libraries[0].key
    assert find("gene3d", version_6 / "cath/4.3.0/gene3d", {}).version == "4.3.0"
    with pytest.raises(ow.UsageError, match="has no coils; say where"):
        ow.annotate.scan({"p": "MKW"}, "coils", data=version_6)
    with pytest.raises(ow.UsageError, match="cdd is neither a file nor one of pfam"):
        ow.annotate.scan({"p": "MKW"}, "cdd", data=version_6)
    with pytest.raises(ow.InputError, match="has no library; name InterProScan's `data`"):
        ow.annotate.scan({"p": "MKW"}, data=version_6 / "pfam")

    data = shutil.copytree(version_6, tmp_path / "data")
    (data / "sfld/4/sfld_sites.annot.gz").unlink()
    monkeypatch.setenv("PATH", "")
    assert {"smart", "sfld"}.isdisjoint(dict(Installation(data).libraries([])))
    assert "has no sfld_sites.annot" in caplog.text and "SMART needs HMMER2" in caplog.text


def test_a_changed_part_changes_the_key(version_6, tmp_path):
    folder = shutil.copytree(version_6 / "hamap", tmp_path / "hamap")
    assert find("hamap", folder, {}).key == find("hamap", version_6 / "hamap", {}).key
    part = folder / "2025_01/profiles/MF_00457.prf"
    part.write_text(part.read_text().replace("SCORE=4184", "SCORE=4000"))
    assert find("hamap", folder, {}).key != find("hamap", version_6 / "hamap", {}).key


def test_details_reach_every_output(version_5, proteins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_fasta(tmp_path / "proteins.faa", proteins)
    Path("interproscan").mkdir()
    Path("interproscan/data").symlink_to(version_5)
    run_console("docs/libraries.md", "--data")
    matches = ow.annotate.scan(proteins, output=["a.json", "a.tsv", "a.gff3"], data=version_5)
    assert not any(matches.summary.searched.values())

    xml = ElementTree.parse("proteins.xml").getroot()
    for kinds in xml.iterfind(".//{*}matches"):
        assert [x.tag for x in kinds] == sorted(x.tag for x in kinds)
    site = xml.find(".//{*}hmmer3-location-with-sites/{*}sites/*[@description='nucleophile']")
    assert site.find("*/{*}site-location").attrib == {"start": "60", "end": "60", "residue": "T"}
    pattern = xml.find(".//{*}patternscan-location")
    assert (pattern.get("level"), pattern.findtext("{*}alignment")) == (
        "NONE",
        "IiIIaATNrpdvLDsALmR",
    )
    assert xml.find(".//{*}funfamhmmer3-location/*/{*}hmmer3-location-fragment") is not None

    results = json.loads(Path("a.json").read_text())["results"]
    found = {x["model-ac"]: x for result in results for x in result["matches"]}
    assert found["PS51732"]["signature"]["signatureLibraryRelease"]["library"] == "PROSITE_PROFILES"
    assert found["PS51732"]["locations"][0]["alignment"].startswith("PNVVILATGG")
    [site] = found["PIRSR001220-1"]["locations"][0]["sites"]
    assert (site["label"], site["hmmStart"], site["numLocations"]) == ("ACT_SITE", 12, 1)

    tsv = {x[4]: x[8:10] for x in (y.split("\t") for y in Path("a.tsv").read_text().splitlines())}
    assert (tsv["PS51732"], tsv["PS00674"]) == (["87.664803", "T"], ["-", "?"])
    assert Path("a.gff3").read_text().count("status=?") == 1


def test_an_old_look_up_gains_the_details(version_5, proteins, tmp_path):
    lake = ow.Lake(shutil.copytree(ROOT / "tests/annotate/format-1", tmp_path / "old"))
    before = lake["annotate.matches"].to_arrow()
    first, again = (ow.annotate.scan(proteins, "sfld", data=version_5, lake=lake) for _ in "12")
    assert again.summary.cached == {"SFLD": 2} and rows(again) == rows(first)
    assert "nucleophile" in lake.save(again, "project.sites").to_arrow()["sites"][0].as_py()
    after = lake["annotate.matches"].read({"key": before["key"].to_pylist()})
    assert after.select(before.column_names).to_pylist() == before.to_pylist()


def test_on_s3_and_in_worker_processes(version_6, proteins, client, bucket):
    for file in version_6.rglob("*.*"):
        if file.is_file() and file.relative_to(version_6).parts[0] in ("cath", "prosite"):
            files.write_bytes(f"{bucket}/data/{file.relative_to(version_6)}", file.read_bytes())
    remote = ow.annotate.scan(proteins, data=f"{bucket}/data", lake=f"{bucket}/lake")
    assert sorted(remote.to_arrow()["accession"].to_pylist()) == [
        "G3DSA:3.40.50.1170",
        "G3DSA:3.40.50.1170:FF:000001",
        "G3DSA:3.40.50.40",
        "PS00674",
        "PS51732",
    ]
