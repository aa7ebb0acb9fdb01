"""Finding a cluster, and what is sent to it."""

import shlex
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from confoundry.errors import ConfoundryError
from confoundry.experiment.cluster.connection import authorization, connect
from confoundry.experiment.cluster.jobs import job_id, python_command
from confoundry.experiment.cluster.tunnel import ssh_arguments
from confoundry.experiment.tracking.ports import free_port


def test_the_default_token_is_never_sent_in_clear_to_another_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".ray").mkdir()
    (token := tmp_path / ".ray" / "auth_token").write_text("abc\n")
    bearer = {"Authorization": "Bearer abc"}
    assert authorization("http://localhost:8265") == authorization("https://ray.example") == bearer
    assert authorization("http://ray.example:8265") == {}
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(token))
    assert authorization("http://ray.example:8265") == bearer


def test_rays_client_adds_no_token_of_its_own(monkeypatch):
    received = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Authorization"])
            self.send_error(401)

    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    monkeypatch.setattr("confoundry.experiment.cluster.connection.authorization", lambda _: {})
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(ConfoundryError, match="no token"), connect(None, address):
            pass
        server.shutdown()
    assert received == [""]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (None, "Name the cluster once"),
        ("localhost:8265", "write a URL"),
        ("http://127.0.0.1:{port}", "No answer from Ray's dashboard"),
    ],
)
def test_a_wrong_address_is_explained(address, message):
    address = address and address.format(port=free_port())
    with pytest.raises(ConfoundryError, match=message), connect(None, address):
        pass


def test_an_experiment_file_is_not_taken_for_a_cluster_file(tmp_path):
    (tmp_path / "own.yaml").write_text("env: ticket")
    with pytest.raises(ConfoundryError, match="not a cluster file"):
        ssh_arguments(tmp_path / "own.yaml")


def test_a_name_stays_text_in_a_job():
    name = "a b; $(echo c) 'd'"
    command = python_command("module", name).replace("exec python -m module", "printf %s")
    assert subprocess.check_output(command, shell=True, text=True) == name
    assert shlex.quote(identifier := job_id(name)) == identifier
