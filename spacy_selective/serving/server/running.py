"""Run the application on a socket until a signal says to stop."""

import contextlib
import signal
import socket
import threading
from collections.abc import Iterator

import uvicorn

from ...core.errors import note
from .access import Access
from .app import make_app
from .service import Service

_BACKLOG, _IDLE_SECONDS = 2048, 75
"""An idle connection outlasts the 60 seconds for which load balancers keep theirs."""


class Server(uvicorn.Server):
    """A server that finishes the accepted requests on SIGTERM or Ctrl-C, and then returns."""

    def __init__(self, service: Service, access: Access, bound: socket.socket) -> None:
        config = uvicorn.Config(
            make_app(service, access),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        super().__init__(config)
        self._service, self._bound = service, bound
        host, port = bound.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run_until_stopped(self) -> None:
        """Listen, and answer requests until `should_exit` is set."""
        with contextlib.closing(self._service.batcher), self._stopping_on_signals():
            self._bound.listen(_BACKLOG)
            note(f"Serving {self._service.name} at {self.url}. Ctrl-C stops it.")
            self.run([self._bound])

    @contextlib.contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """Take the signal that uvicorn raises again at its end, which would kill the process."""
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, self.handle_exit) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
