"""Object stores that differ from moto, played by a gateway in front of it."""

import contextlib
import datetime
import http.client
import http.server
import json
import os
import threading
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
import xarray as xr

import omicwb as ow
import servers
from omicwb.clusters import aws_keys
from omicwb.clusters.graphs import credentials
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.lake.fs import files, s3, transfers
from omicwb.polystore import arrays
from support import counts_of

READS, COUNTS = b">wanted\nAAAAAA\n", {"AAAAA": 2}
OWNER = "AWS4-HMAC-SHA256 Credential=owner/20240101/us-east-1/s3/aws4_request"


class Gateway(http.server.BaseHTTPRequestHandler):
    """Answers with what the server's `rule` gives for a request, or else with moto's reply."""

    protocol_version = "HTTP/1.1"  # which answers `Expect: 100-continue`
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Expect"]
        self.key = self.headers.get("Authorization", "").partition("Credential=")[2].split("/")[0]
        self.server.seen.append(self)
        status, headers, body = self.server.rule(self) or self.ask_moto()
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def ask_moto(self):
        with contextlib.closing(http.client.HTTPConnection(self.server.moto)) as moto:
            headers = dict(self.headers) | {"Authorization": OWNER}
            moto.request(self.command, self.path, self.body, headers)
            reply = moto.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return reply.status, headers, reply.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


@contextlib.contextmanager
def serving(rule):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.rule, server.seen = rule, []
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def site(bucket, tmp_path, monkeypatch):
    """A gateway to the bucket at `url`, which holds `reads.fa`."""
    files.write_bytes(f"{bucket}/reads.fa", READS)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    with serving(lambda request: None) as server:
        server.moto = urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc
        server.url, server.reads = bucket, f"{bucket}/reads.fa"
        with servers.aimed_at(server.address), pytest.MonkeyPatch.context() as server.patch:
            yield server


def drop_keys(site):
    site.patch.delenv("AWS_ACCESS_KEY_ID")
    site.patch.delenv("AWS_SECRET_ACCESS_KEY")


def error(status, code, more=""):
    return status, {}, f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>".encode()


DENIED = error(403, "AccessDenied")


def public(request):
    return DENIED if request.key or request.command not in ("GET", "HEAD") else None


def count(source, **options):
    return counts_of(ow.kmers.count(source, 5, **options))


def save(site, n, mode="create"):
    lake = ow.Lake(f"{site.url}/lake")
    lake.save(lake.sql(f"SELECT {n} AS n"), "project.log", mode=mode)
    return lake.sql("FROM project.log ORDER BY n").df()["n"].tolist()


def ignore_conditions(request):
    del request.headers["If-None-Match"]


def refuse_conditions(request):
    return error(501, "NotImplemented") if "If-None-Match" in request.headers else None


@pytest.mark.parametrize("rule", [ignore_conditions, refuse_conditions])
def test_a_store_without_conditional_writes_is_refused_before_the_work(site, rule):
    site.rule = rule
    with pytest.raises(ow.StorageError, match="does not honour If-None-Match"):
        count(site.reads, output=f"{site.url}/out")
    with pytest.raises(ow.StorageError, match="does not honour If-None-Match"):
        save(site, 1)
    with pytest.raises(ow.StorageError, match="does not honour If-None-Match"):
        files.create(f"{site.url}/claim", b"mine")
    assert not any(".parquet" in request.path for request in site.seen)
    left = [path for path in files.store(site.url).find(site.url) if "_writers" not in path]
    assert left == [site.reads.removeprefix("s3://")]


def test_a_sound_store_is_tried_once(site):
    save(site, 1)
    assert save(site, 2, "append") == [1, 2]
    probes = [request.command for request in site.seen if "_probe" in request.path]
    assert probes == ["PUT", "PUT", "DELETE"]


def test_a_conflict_is_tried_again_but_not_for_ever(site, monkeypatch):
    monkeypatch.setattr(s3, "CONFLICT_PAUSES", (0, 0))
    conflicts = [error(409, "ConditionalRequestConflict")] * 5

    def rule(request):
        is_commit = request.command == "PUT" and "_manifests" in request.path
        return conflicts.pop() if is_commit and conflicts else None

    site.rule = rule
    with pytest.raises(ow.StorageError, match="cannot write"):
        save(site, 1)
    assert save(site, 2) == [2] and not conflicts


def test_uploads_have_no_optional_checksum(site):
    save(site, 1)
    uploads = [request for request in site.seen if request.command == "PUT"]
    assert uploads and not any("checksum" in str(put.headers).lower() for put in uploads)


def test_parts_are_equal_for_42_gb_and_still_hold_terabytes():
    sizes = [transfers.part_size(sent) for sent in range(10_000)]
    assert sum(size for size in sizes if size == sizes[0]) > 41.9e9
    assert max(sizes) <= 5 << 30 and sum(sizes) > 3e12


def listing_failures(request):
    if "?delete" in request.path:
        key = request.body.decode().partition("<Key>")[2].partition("</Key>")[0]
        failure = f"<Error><Key>{key}</Key><Code>InternalError</Code></Error>"
        return 200, {}, f"<DeleteResult>{failure}</DeleteResult>".encode()


def wanting_md5(request):
    return error(400, "MissingContentMD5") if "?delete" in request.path else None


@pytest.mark.parametrize("rule", [listing_failures, wanting_md5])
def test_what_a_bulk_delete_leaves_is_deleted_or_told(site, rule, caplog):
    files.write_bytes(f"{site.url}/old/a", b"x")
    site.rule = lambda request: DENIED if request.command == "DELETE" else rule(request)
    files.remove_tree(f"{site.url}/old")
    assert f"files remain in {site.url}/old" in caplog.text and "AccessDenied" in caplog.text
    site.rule = rule
    files.remove_tree(f"{site.url}/old")
    assert files.names_in(site.url) == ["reads.fa"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (DENIED, "AccessDenied.*what the keys may do.*OMICWB_REQUESTER_PAYS="),
        (error(404, "NoSuchBucket"), "there is no bucket .*AWS_ENDPOINT_URL"),
        (error(400, "ExpiredToken"), "keys have expired.*renew them"),
        (error(403, "InvalidAccessKeyId"), "does not accept the AWS keys"),
        (
            error(400, "AuthorizationHeaderMalformed", "<Region>eu-west-2</Region>"),
            "another region.*AWS_DEFAULT_REGION to eu-west-2",
        ),
    ],
    ids=["denied", "no bucket", "expired", "wrong keys", "region"],
)
def test_a_refusal_keeps_its_cause(site, tmp_path, reply, message):
    site.rule = lambda request: reply
    for use in (
        lambda: count(site.reads),
        lambda: count(f"{site.url}/*.fa"),
        lambda: ow.kmers.open(f"{site.url}/out"),
        lambda: ow.Lake(f"{site.url}/lake").sql("FROM project.log").df(),
        lambda: ow.Lake(tmp_path).sql(f"FROM '{site.url}/a.parquet'").df(),
    ):
        with pytest.raises(ow.OmicwbError, match=message):
            use()


def test_an_error_without_a_message_is_named_by_its_code(site):
    site.rule = lambda request: (400, {}, b"<Error><Code>InvalidRequest</Code><Message/></Error>")
    with (
        pytest.raises(ow.StorageError, match="cannot write: InvalidRequest"),
        files.explained("write"),
    ):
        files.write_bytes(f"{site.url}/a", b"x")


def test_keys_past_their_stated_time_are_called_expired(site):
    site.patch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    with pytest.raises(ow.OmicwbError, match="keys have expired"):
        count(site.reads)


def test_a_pattern_skips_no_folder_that_cannot_be_listed(site):
    for folder in "ab":
        files.write_bytes(f"{site.url}/in/{folder}/reads.fa", READS)
    site.rule = lambda request: DENIED if "in%2Fb%2F" in request.path else None
    with pytest.raises(ow.OmicwbError, match="AccessDenied"):
        count(f"{site.url}/in/*/reads.fa")


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*", "run::1"])
def test_a_name_that_exists_is_no_pattern(site, tmp_path, name):
    for stem, reads in (name, READS), ("run1", b">other\nCCCCCC\n"):
        files.write_bytes(f"{site.url}/{stem}.fa", reads)
        files.write_bytes(f"{site.url}/{stem}.csv", f"name\n{stem}\n".encode())
    assert count(f"{site.url}/{name}.fa", output=f"{site.url}/{name}") == COUNTS
    assert counts_of(ow.kmers.open(f"{site.url}/{name}")) == COUNTS
    assert ow.Lake(tmp_path).sql(f"FROM '{site.url}/{name}.csv'").df()["name"].tolist() == [name]
    assert files.expand(f"{site.url}/run[0-9].fa") == [f"{site.url}/run1.fa"]


@pytest.mark.parametrize("has_keys", [False, True])
def test_a_public_bucket_is_read_with_no_keys_or_foreign_ones(site, tmp_path, has_keys):
    save(site, 1)
    depths = xr.Dataset({"depth": ("x", np.arange(3.0))})
    depths.to_zarr(tmp_path / "a.zarr", consolidated=False)
    files.store(site.url).put(str(tmp_path / "a.zarr"), f"{site.url}/a.zarr", recursive=True)
    site.rule = public
    if not has_keys:
        drop_keys(site)
    assert count(f"{site.url}/*.fa") == COUNTS
    assert ow.Lake(f"{site.url}/lake").sql("FROM project.log").df()["n"].tolist() == [1]
    lake = ow.Lake(tmp_path / "lake")
    arrays.save(lake, f"{site.url}/a.zarr", "project.a")
    array = ow.polystore.query(lake, "bdarray(scan(project.a))").xarray()
    assert array["depth"].values.tolist() == [0, 1, 2]
    with pytest.raises(ow.StorageError, match="access is denied"):
        count(site.reads, output=f"{site.url}/out")


def temporary_keys(key, minutes):
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=minutes)
    keys = {"AccessKeyId": key, "SecretAccessKey": "s", "Token": "t", "SessionToken": "t"}
    return json.dumps(keys | {"Version": 1, "Expiration": expiry.isoformat()})


def test_the_metadata_service_is_asked_only_when_keys_are_needed(site):
    def role(request):
        return 200, {}, (temporary_keys("role", 60) if "/lab" in request.path else "lab").encode()

    with serving(role) as service:
        drop_keys(site)
        site.patch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.address)
        site.patch.setenv("AWS_EC2_METADATA_DISABLED", "false")
        site.rule = public
        assert count(site.reads) == COUNTS and not service.seen
        site.rule = lambda request: None if request.key == "role" else DENIED
        assert count(site.reads) == COUNTS
        assert aws_keys.keyring().to_lend() is None


def test_a_requester_pays_only_for_a_bucket_that_is_named(site):
    site.rule = lambda request: None if "x-amz-request-payer" in request.headers else DENIED
    name = site.url.removeprefix("s3://")
    site.patch.setenv("OMICWB_REQUESTER_PAYS", "other")
    with pytest.raises(ow.OmicwbError, match=f"OMICWB_REQUESTER_PAYS={name}"):
        count(site.reads)
    site.patch.setenv("OMICWB_REQUESTER_PAYS", f"other,{name}")
    assert count(site.reads, output=f"{site.url}/out", scratch=site.url) == COUNTS


def test_keys_that_are_renewed_in_their_file_are_taken_up(site, tmp_path):
    def issue(key, token):
        lines = f"aws_access_key_id={key}\naws_secret_access_key=s\naws_session_token={token}"
        (tmp_path / "credentials").write_text(f"[default]\n{lines}")
        site.rule = lambda request: None if request.key == key else error(400, "ExpiredToken")

    drop_keys(site)
    issue("first", "t")
    with files.open_read(site.reads) as file:
        start = file.read(3)
        issue("second", "")
        assert start + file.read() == READS
    assert aws_keys.keyring().to_lend() is None  # these last, and so stay in their file


def test_workers_read_as_the_driver_does_and_get_its_renewed_keys(site, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "RENEWAL_TIME", 0.05)
    issued, url = tmp_path / "issued.json", site.reads

    def read_across_a_renewal():
        before = files.read_bytes(url)
        issued.write_text(second)
        deadline = time.monotonic() + 30
        while os.environ["AWS_ACCESS_KEY_ID"] == "first" and time.monotonic() < deadline:
            time.sleep(0.01)
        return before + files.read_bytes(url)

    drop_keys(site)
    with ow.cluster("processes", jobs=1, cores=1) as cluster:
        site.rule = public
        assert count(site.reads, output=tmp_path / "out") == COUNTS

        issued.write_text(temporary_keys("first", 5))
        second = temporary_keys("second", 60)
        (tmp_path / "login").write_text(f"[default]\ncredential_process = cat {issued}")
        site.patch.setenv("AWS_CONFIG_FILE", str(tmp_path / "login"))
        site.patch.setenv("OMICWB_REQUESTER_PAYS", site.url.removeprefix("s3://"))
        site.rule = lambda request: None if "x-amz-request-payer" in request.headers else DENIED
        site.seen.clear()
        graph = Graph()
        read = Runner.current().run(graph, [graph.add(read_across_a_renewal)], "", None, "")
        assert read == [READS * 2]
        assert [request.key for request in site.seen] == ["first", "second"]
        left = cluster.client.run(lambda: os.environ.get("AWS_ACCESS_KEY_ID"))
        assert list(left.values()) == [None]


def test_spill_files_on_s3_are_larger_but_fit_the_memory():
    spec = Spec(31, "dna", True)
    disk, remote = (plan.choose_sizes(spec, 10**9, 2, 1 << 30, far) for far in (False, True))
    assert remote.run_records > 2 * disk.run_records
    tight = plan.choose_sizes(spec, 10**9, 2, 60 << 20, remote=True)
    assert tight.run_records * (2 * spec.record_bytes + 8) < 60 << 20
