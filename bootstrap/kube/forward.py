"""`kubectl port-forward`: a listener on loopback, and one websocket for each of its connections."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator

from bootstrap.errors import ClusterError, InputError
from bootstrap.kube.api import Api
from bootstrap.kube.channels import FRAME_BYTES, Channels
from bootstrap.kube.exec import V4

LOOPBACK = "127.0.0.1"
DATA = 0
PORT_BYTES = 2  # each channel opens with the port's number


class Listener(socketserver.ThreadingTCPServer):
    """The port on this machine. Kubernetes itself offers only single connections."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64


@contextlib.contextmanager
def listen(local_port: int) -> Iterator[Listener]:
    """Take the port at once, so that a taken one is refused before anything is made."""
    try:
        listener = Listener((LOOPBACK, local_port), socketserver.BaseRequestHandler)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {local_port}: {error.strerror}.", "Choose another with --port."
        ) from None
    with listener:
        yield listener


@contextlib.contextmanager
def forward(listener: Listener, api: Api, find_pod: Callable[[], str], port: int) -> Iterator[None]:
    """The pod is found anew for each connection, so the forward outlives it."""

    class Handler(socketserver.BaseRequestHandler):
        """Gives each connection its own port-forward."""

        def handle(self) -> None:
            with contextlib.suppress(ClusterError, OSError):  # the browser shows it, and retries
                relay(self.request, api, find_pod(), port)

    listener.RequestHandlerClass = Handler
    threading.Thread(target=listener.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        listener.shutdown()


def relay(client: socket.socket, api: Api, pod: str, port: int) -> None:
    opened = api.open_socket(api.path("Pod", f"{pod}/portforward"), {"ports": port}, [V4], 15)
    with Channels(opened, pod) as channels:
        channels.set_silence(None)
        threading.Thread(target=pass_requests, args=(client, channels), daemon=True).start()
        greeted: set[int] = set()
        for channel, data in channels.frames():
            if channel == DATA:
                client.sendall(data if channel in greeted else data[PORT_BYTES:])
            elif channel in greeted:
                return
            greeted.add(channel)


def pass_requests(client: socket.socket, channels: Channels) -> None:
    with contextlib.suppress(ClusterError, OSError), channels:
        while data := client.recv(FRAME_BYTES):
            channels.send(DATA, data)
