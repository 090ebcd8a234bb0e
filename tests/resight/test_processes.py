"""The private Prefect server: who may talk to it, and that nothing outlives a command."""

import http.client
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from tests.photos import write_photos

# An ingest whose second image tells the test that it has begun, and then ends as the test asks.
SCRIPT = """
import itertools, sys, time
from resight.cli.main import main
from resight.pipeline_lib.describe.swatch import _SwatchDescriber as Describer

real, calls, ending = Describer.describe, itertools.count(), sys.argv.pop()

def describe(self, picture):
    if (call := next(calls)) == 1:
        print("begun", flush=True)
        sys.stdin.readline()
    if call >= 1 and ending == "error":
        raise RuntimeError("the network is broken")
    time.sleep(0 if ending == "success" else 0.2)
    return real(self, picture)

Describer.describe = describe
main()
"""


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("ending", "status"), [("success", 0), ("error", 2), ("SIGINT", 130), ("SIGTERM", -15), ("SIGKILL", -9)]
)
def test_an_ingest_leaves_no_process_and_no_temporary_file(tmp_path, ending, status):
    write_photos(tmp_path / "photos", 3 if ending == "success" else 300)
    (tmp_path / "tmp").mkdir()
    arguments = "ingest", "photos", "--index", "index", "--recipe", "swatch", ending
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, *arguments],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path / "tmp")},
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as command:
        assert command.stdout.readline() == "begun\n", command.stderr.read()
        children = psutil.Process(command.pid).children(recursive=True)
        listening = [c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        if ending.startswith("SIG"):
            os.killpg(command.pid, getattr(signal, ending))
        _, err = command.communicate("\n", timeout=120)
    assert command.returncode == status, err
    assert "Traceback" not in err
    deadline = time.monotonic() + 60
    while any(map(alive, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(alive, children))
    assert list((tmp_path / "tmp").iterdir()) == []


PROGRAM = """
import asyncio, logging, pathlib, sys
from concurrent.futures import ThreadPoolExecutor
import resight

sys.path.append(pathlib.Path("elsewhere"))
logging.getLogger().setLevel(logging.ERROR)

def ingest(index):
    return resight.ingest("photos", index, "swatch").added

async def notebook():
    with resight.prefect_server():
        from prefect import flow

        with ThreadPoolExecutor(2) as pool:
            return [*pool.map(ingest, "ab"), ingest("c"), flow(ingest)("d")]

print(asyncio.run(notebook()), logging.getLogger().level)
"""


def test_ingests_run_in_threads_in_an_event_loop_and_in_a_users_flow(tmp_path):
    write_photos(tmp_path / "photos", 2)
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[2, 2, 2, 2] 40\n", "")


def ask(server, method, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    connection.close()
    return response


def test_the_server_needs_its_credential_and_allows_no_foreign_origin(shared_server):
    assert ask(shared_server, "POST", "/api/flow_runs/filter").status == 401
    foreign = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    assert (
        ask(shared_server, "OPTIONS", "/api/flow_runs/filter", **foreign).getheader("access-control-allow-origin")
        is None
    )
    assert (shared_server._home / "credential").stat().st_mode & 0o077 == 0


def test_a_configured_server_that_refuses_us_is_named_before_anything_is_written(shared_server, tmp_path):
    write_photos(tmp_path / "photos", 1)
    command = sys.executable, "-m", "resight", "ingest", "photos", "--index", "index", "--recipe", "swatch"
    environment = {**os.environ, "PREFECT_API_URL": shared_server.url, "PREFECT_API_AUTH_STRING": "wrong:secret"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "index").exists()) == (2, 1, False), done.stderr
    assert shared_server.url in done.stderr
