"""Start and stop a Prefect server that lasts for one command, listens on loopback and needs a credential."""

import http.client
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from resight.pipeline_lib.children import start_child
from resight.pipeline_lib.errors import UserError
from resight.server import process

_START_SECONDS = 600  # only a stuck server takes this long; one that fails is noticed at once
_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}


class PrivateServer:
    """A context manager that returns at once, so that other work can go on while the server starts."""

    def __enter__(self) -> Self:
        self.credential = f"resight:{secrets.token_urlsafe(32)}"
        try:
            self._home = Path(tempfile.mkdtemp(prefix="resight-prefect-"))
            (self._home / process.CREDENTIAL).touch(0o600)
            (self._home / process.CREDENTIAL).write_text(self.credential)
        except OSError as error:
            raise UserError(f"Cannot make a temporary folder ({error}); free some space, or set TMPDIR.") from None
        # The socket is bound here, so no other process can take the port, and requests wait until they are served.
        with socket.create_server(("127.0.0.1", 0)) as listener, (self._home / "log").open("wb") as log:
            self._port = listener.getsockname()[1]
            origin = f"http://127.0.0.1:{self._port}"
            self.url = f"{origin}/api"
            environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
            environment.update(_SETTINGS, PREFECT_HOME=str(self._home), PREFECT_SERVER_CORS_ALLOWED_ORIGINS=origin)
            self._child = start_child(
                process.__name__,
                str(self._home),
                str(listener.fileno()),
                environment=environment,
                cwd=self._home,
                pass_fds=[listener.fileno()],
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        return self

    def wait(self) -> None:
        """Return once it answers."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=_START_SECONDS)
        try:
            connection.request("GET", "/api/health")
            connection.getresponse()
        except OSError as error:
            last = ["", *(self._home / "log").read_text(errors="replace").strip().splitlines()][-1]
            raise UserError(
                f"The private Prefect server did not start ({last or error}); put that right, or set PREFECT_API_URL."
            ) from None
        finally:
            connection.close()

    def __exit__(self, *_: object) -> None:
        with self._child:
            self._child.kill()
        shutil.rmtree(self._home, ignore_errors=True)
