import functools
import http.server
import itertools
import threading

import pytest

import omicwb as ow


@pytest.fixture
def lake(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def load(lake, tmp_path):
    """Load some text, in which `|>` is a tab, under a name of its own."""
    numbers = itertools.count()

    def load(source, content, file="input.txt", **options):
        data = content.replace("|>", "\t").encode() if isinstance(content, str) else content
        (tmp_path / file).write_bytes(data)
        options = {"version": 1, "name": f"t{next(numbers)}x"} | options
        return lake.load(source, tmp_path / file, **options)

    return load


@pytest.fixture
def site(tmp_path):
    """A folder, its address on loopback, and the paths asked for. `/flaky/X` is cut short once."""
    folder, asked = tmp_path / "site", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return super().translate_path(path.removeprefix("/flaky"))

        def copyfile(self, source, target):
            is_cut = self.path.startswith("/flaky") and asked.count(self.path) == 1
            target.write(source.read(10 if is_cut else -1))

        def log_message(self, *args):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()
