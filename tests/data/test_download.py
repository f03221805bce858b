import hashlib
import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.data.helpers import load, readings, refusal, write

CSV = "".join(",".join(row) + "\n" for row in readings()).encode()
SETTINGS = {"label": "state", "sha256": hashlib.sha256(CSV).hexdigest()}


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("README.txt", "about the data")
        file.writestr("data (1).csv", CSV)
    return archive.getvalue()


# What each address sends, and the length that it promises.
SERVED = {
    "/data.csv": (CSV, len(CSV)),
    "/data.zip": (zipped(), None),
    "/broken.csv": (CSV[:500], len(CSV)),
    "/short.csv": (CSV[:500], 500),
    "/short.zip": (zipped()[:500], None),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in SERVED:
            self.send_error(404)
            return
        body, length = SERVED[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def cached(cache_dir):
    return [path for path in cache_dir.rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", ["/data.csv", "/data.zip"])
def test_the_file_is_fetched_once(server, tmp_path, name, capfd):
    expected = load(write(tmp_path / "a.csv", readings()), label="state").fingerprint
    assert [load(None, url=server.url + name, **SETTINGS).fingerprint for _ in range(2)] == [expected] * 2
    assert server.requests == [name]
    assert capfd.readouterr().out == ""


def test_a_damaged_copy_is_fetched_again(server, cache_dir):
    load(None, url=server.url + "/data.csv", **SETTINGS)
    cached(cache_dir)[0].write_bytes(CSV[:500])
    assert load(None, url=server.url + "/data.csv", **SETTINGS).summary["rows"] == 40


def test_the_next_address_is_tried(server):
    assert (
        load(None, url=[server.url + "/gone.zip", server.url + "/data.csv"], **SETTINGS).summary["rows"] == 40
    )


def test_a_given_file_wins_and_may_differ(server, tmp_path):
    path = write(tmp_path / "a.csv", readings(30))
    assert load(path, url=server.url + "/data.csv", **SETTINGS).summary["rows"] == 30
    assert server.requests == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("/broken.csv", "cut short"),
        ("/short.csv", "SHA-256"),
        ("/short.zip", "cut short"),
        ("/gone.csv", "404"),
    ],
)
def test_a_failed_download_says_why_and_keeps_nothing(server, cache_dir, name, cause):
    assert cause in refusal(None, url=server.url + name, **SETTINGS)
    assert cached(cache_dir) == []


def test_offline_it_says_where_to_get_the_file():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/data.csv"
        assert f"cannot be reached. Get it from {url} and pass it with --data" in refusal(
            None, url=url, **SETTINGS
        )
