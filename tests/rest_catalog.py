"""A stand-in for an Iceberg REST catalog on loopback, which keeps its tables in a SQL one."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest


def described(table):
    metadata = json.loads(table.metadata.model_dump_json())
    return {"metadata-location": table.metadata_location, "metadata": metadata, "config": {}}


def answer(catalog, method, words, body):
    match method, words:
        case "GET", ["config"]:
            return {"defaults": {}, "overrides": {}}
        case "POST", ["namespaces"]:
            catalog.create_namespace_if_not_exists(tuple(body["namespace"]))
            return body
        case "POST", ["namespaces", namespace, "tables"]:
            schema = Schema.model_validate(body["schema"])
            name, properties = (namespace, body["name"]), body["properties"]
            table = catalog.create_table(name, schema, body["location"], properties=properties)
            return described(table)
        case "GET", ["namespaces", namespace, "tables", name]:
            return described(catalog.load_table((namespace, name)))
        case "POST", ["namespaces", namespace, "tables", name]:
            request = CommitTableRequest.model_validate(body)
            table = catalog.load_table((namespace, name))
            return described(catalog.commit_table(table, request.requirements, request.updates))
        case "DELETE", ["namespaces", namespace, "tables", name]:
            catalog.drop_table((namespace, name))
            return {}


@contextlib.contextmanager
def serving(database):
    catalog = load_catalog("rest", uri=f"sqlite:///{database}")

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            words = self.path.partition("?")[0].split("/")[2:]
            try:
                status, reply = 200, answer(catalog, self.command, words, body)
            except (NoSuchTableError, CommitFailedException) as error:
                status = 404 if isinstance(error, NoSuchTableError) else 409
                kind = type(error).__name__.replace("Error", "Exception")
                reply = {"error": {"message": str(error), "type": kind, "code": status}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
