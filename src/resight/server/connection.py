"""Give flows a Prefect server to report to: the configured one, or else a private one."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import resight.flows  # noqa: F401  (switches Prefect's usage reports off)
from resight.pipeline_lib.errors import UserError
from resight.server.private import PrivateServer


@contextmanager
def prefect_server(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Run flows inside this. `meanwhile` is work to get done while a private server starts."""
    with ExitStack() as stack:
        # Importing Prefect takes a second, so the server gets a head start. A profile may yet name another.
        server = None if os.environ.get("PREFECT_API_URL") else stack.enter_context(PrivateServer())
        meanwhile()

        from prefect import settings

        if settings.get_current_settings().api.url or server is None:
            stack.close()
            _require_answer()
        else:
            _bypass_proxies()
            private = {
                settings.PREFECT_API_URL: server.url,
                settings.PREFECT_API_AUTH_STRING: server.credential,
                settings.PREFECT_LOGGING_TO_API_ENABLED: False,
            }
            stack.enter_context(settings.temporary_settings(private, restore_defaults={settings.PREFECT_API_KEY}))
            server.wait()
        stack.enter_context(_quiet_console())
        stack.callback(_flush)
        yield


def _bypass_proxies() -> None:
    """Prefect's client obeys HTTP_PROXY even for loopback, and would send the proxy our credential and paths."""
    hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if any(name.lower() in ("http_proxy", "all_proxy", "ws_proxy") for name in os.environ) and "127.0.0.1" not in hosts:
        os.environ["no_proxy"] = f"{hosts},127.0.0.1".lstrip(",")


def _require_answer() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        try:
            client.hello()
        except Exception as error:  # whatever the HTTP client makes of a wrong address or credential
            cause = str(error).splitlines()[0] if str(error) else type(error).__name__
            raise UserError(
                f"The Prefect server at {client.api_url} does not answer ({cause}); start it, or unset PREFECT_API_URL "
                "to use a private one."
            ) from None


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Keep Prefect's log off the terminal. Errors reach the caller as exceptions, and the log reaches the server."""
    from prefect.logging.configuration import ensure_logging_setup
    from prefect.logging.handlers import PrefectConsoleHandler

    ensure_logging_setup()
    handlers = [handler for handler in logging.getLogger().handlers if isinstance(handler, PrefectConsoleHandler)]
    levels = [handler.level for handler in handlers]
    for handler in handlers:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in zip(handlers, levels, strict=True):
            handler.setLevel(level)


def _flush() -> None:
    """Send what Prefect still holds while its server is there, or it would keep trying as the program exits."""
    from prefect.events.worker import EventsWorker

    with suppress(TimeoutError):
        EventsWorker.drain_all(timeout=10)
