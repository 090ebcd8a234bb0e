"""Child processes that end with their parent, however it ends.

`multiprocessing` would not do: its workers outlive a killed parent, and import the user's script a second time.
"""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any


def start_child(module: str, *arguments: str, environment: Mapping[str, str], **options: Any) -> subprocess.Popen:
    """Run a module in a session of its own, out of reach of the terminal's Ctrl-C. Closing its stdin ends it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env={**environment, "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)},
        start_new_session=True,
        **options,
    )


def end_with_parent(clean_up: Callable[[], object] = lambda: None) -> None:
    """In the child: exit as soon as the other end of stdin is closed, which the system does when the parent dies."""

    def watch() -> None:
        poll = select.poll()
        poll.register(0, select.POLLHUP)
        poll.poll()
        try:
            clean_up()
        finally:
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
