"""Starts Redis, the workers and the API, and stops them in the reverse order."""

import contextlib
import ipaddress
import logging
import os
import signal
import socket
import sys
import threading
from concurrent.futures import Future
from typing import cast

import uvicorn
from fastapi import FastAPI

from gpusort.errors import GpusortError, OptionError
from gpusort.jobs.data_dir import open_data_dir
from gpusort.jobs.settings import ServeSettings
from gpusort.startup import end_startup
from gpusort.storage.place import Place
from gpusort_app.http.app import create_app
from gpusort_app.http.protocol import MendedProtocol
from gpusort_app.http.silence import raise_descriptor_limit
from gpusort_app.serve.children import Children
from gpusort_app.serve.embedded_redis import embedded_redis

log = logging.getLogger(__name__)


def serve(settings: ServeSettings) -> None:
    """Runs until a signal stops it. Raises GpusortError if a part that it needs fails."""
    # uvicorn raises the signal again when it is done. As an exit, it runs our clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # A background job starts with SIGINT ignored, but uvicorn stops for it all the same.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    raise_descriptor_limit()
    family, address = _resolve(settings)
    root = Place(settings.data_dir)
    if settings.redis_url is None and not root.is_local:
        raise OptionError("The embedded Redis cannot keep its files in S3. Add --redis-url.")
    data_dir = open_data_dir(root, settings.spill_folder)
    if settings.workers:
        settings.limits()  # so that a bad one is told once, and at once

    with contextlib.ExitStack() as stack:
        redis_url = settings.redis_url
        if redis_url is None:
            redis_url = stack.enter_context(embedded_redis(root.path))
            log.info("Embedded Redis is at %s", redis_url)
        listener = stack.enter_context(_listen(family, address))
        server = _Server(
            uvicorn.Config(
                create_app(settings, redis_url, data_dir),
                http=MendedProtocol,
                ws="none",
                log_config=None,
                access_log=False,
                timeout_graceful_shutdown=3,
            )
        )

        def stop_if_hopeless(first_end: Future[int]) -> None:
            if first_end.result() == os.EX_CONFIG:
                hopeless.set()
                server.should_exit = True

        children, hopeless = stack.enter_context(Children()), threading.Event()
        for index in range(settings.workers):
            _keep_worker(children, settings, redis_url, index).add_done_callback(stop_if_hopeless)

        host = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]
        log.info("Listening on http://%s:%d, with data in %s", host, address[1], root.url)
        end_startup()
        server.run([listener])
        if hopeless.is_set():
            raise GpusortError("A worker could not start, for the reason above.")


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Those who wait for a job are answered first, so that they learn of it."""
        cast(FastAPI, self.config.app).state.backend.waiting_room.close()
        await super().shutdown(sockets)


def _keep_worker(
    children: Children, settings: ServeSettings, redis_url: str, index: int
) -> Future[int]:
    # With -P and our own path, it imports what we do, whatever lies in the current folder.
    command = [sys.executable, "-P", "-m", "gpusort_worker", str(index), str(settings.workers)]
    secret = "GPUSORT_API_KEYS", "GPUSORT_KEYS_FILE"
    inherited = {name: own for name, own in os.environ.items() if name not in secret}
    own = settings.for_workers(redis_url).as_environment() | {
        "PYTHONPATH": os.pathsep.join(sys.path)
    }
    return children.keep(f"Worker {index}", command, shows_life=True, env=inherited | own)


def _resolve(settings: ServeSettings) -> tuple[socket.AddressFamily, tuple[str, int]]:
    host = settings.http_host
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    except socket.gaierror as error:
        raise OptionError(f"Bad --host {host!r}: {error.strerror}.") from None
    ip = ipaddress.ip_address(address[0])
    if not (ip.is_loopback or settings.all_keys or settings.allow_anonymous):
        raise OptionError(
            f"On {host}, whoever can reach this machine could submit jobs and read all results. "
            "Add --api-keys or --keys-file, or --allow-anonymous if that is what you want."
        )
    return family, (str(ip), settings.http_port)


def _listen(family: socket.AddressFamily, address: tuple[str, int]) -> socket.socket:
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        raise GpusortError(
            f"Cannot listen: {error.strerror}. Choose another --port or --host."
        ) from None
