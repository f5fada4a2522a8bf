"""Runs a kubeconfig's credential plugin, such as `aws eks get-token`, once for each token."""

import base64
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from datetime import datetime

from bootstrap.events import printable
from bootstrap.kube.errors import LoginFailed
from bootstrap.kube.kubeconfig import Entry
from bootstrap.plan.names import Json

GROUP = "client.authentication.k8s.io"
RUN_SECONDS = 300  # a person may have to log in with a browser
EXPLAINED_AFTER = 3
PAUSE_SECONDS = 2  # between two runs, when the first did not help


@dataclass(frozen=True)
class Grant:
    """What a plugin has printed."""

    token: str = field(repr=False)
    certificate: str = field(repr=False)
    expires: float


class Plugin:
    """Threads share one, so that the user is asked to log in only once."""

    def __init__(self, config: Entry, cluster: Entry) -> None:
        self._config, self._name = config, config.get("command")
        self._cluster = cluster_info(cluster) if config.get("provideClusterInfo", bool) else None
        if config.get("apiVersion") not in (f"{GROUP}/v1", f"{GROUP}/v1beta1") or not self._name:
            raise config.error(
                f"`exec` needs a `command`, and the `apiVersion` {GROUP}/v1 or v1beta1",
                "Update your provider's tool, and let it write the kubeconfig again.",
            )
        self._lock = threading.Lock()
        self._last: Grant | LoginFailed | None = None
        self._ran_at, self._words = -math.inf, ""

    def grant(self) -> Grant:
        with self._lock:
            if isinstance(self._last, LoginFailed) and self._has_just_run():
                raise LoginFailed(self._last.message, self._last.remedy)
            if isinstance(self._last, Grant) and time.time() < self._last.expires:
                return self._last
            try:
                self._last = self._parse(self._run())
                return self._last
            except LoginFailed as failure:
                self._last = failure
                raise
            finally:
                self._ran_at = time.monotonic()

    def forget(self) -> None:
        with self._lock:
            if not self._has_just_run():  # many requests are refused together
                self._last = None

    def _has_just_run(self) -> bool:
        return time.monotonic() - self._ran_at < PAUSE_SECONDS

    def _run(self) -> bytes:
        mode = self._config.get("interactiveMode")
        is_interactive = mode != "Never" and os.isatty(0)
        if mode == "Always" and not is_interactive:
            raise self._failure("needs a terminal (`interactiveMode: Always`)")
        argv, env = [self._program(), *self._config.texts("args")], self._env(is_interactive)
        reading, writing = os.pipe()
        relay = threading.Thread(target=self._relay, args=(reading,), daemon=True)
        relay.start()
        waiting = threading.Timer(
            EXPLAINED_AFTER, show, [f"Waiting for the login by {self._name}.\n"]
        )
        waiting.daemon = True
        waiting.start()
        try:
            done = subprocess.run(
                argv,
                env=env,
                stdin=None if is_interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=writing,
                timeout=RUN_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise self._failure(f"did not finish in {RUN_SECONDS // 60} minutes") from None
        except (OSError, ValueError) as error:
            raise self._failure(f"cannot start ({getattr(error, 'strerror', error)})") from None
        finally:
            waiting.cancel()
            os.close(writing)
            relay.join(1)  # a browser that it has opened may keep the pipe
        if done.returncode:
            words = self._words.strip()[-1000:].rstrip(".") or "it printed nothing"
            raise self._failure(f"failed with exit code {done.returncode}: {words}")
        return done.stdout

    def _program(self) -> str:
        is_path = os.path.basename(self._name) != self._name
        found = shutil.which(self._config.file.parent / self._name if is_path else self._name)
        if not found:
            raise LoginFailed(
                f"The kubeconfig's credential plugin {self._name} is not installed, "
                "or is not executable.",
                self._config.get("installHint").strip() or "Install it, and put it on your PATH.",
            )
        return str(found)

    def _env(self, is_interactive: bool) -> dict[str, str]:
        spec: Json = {"interactive": is_interactive}
        if self._cluster:
            spec["cluster"] = self._cluster
        info = {
            "kind": "ExecCredential",
            "apiVersion": self._config.get("apiVersion"),
            "spec": spec,
        }
        own = {each.get("name"): each.get("value") for each in self._config.children("env")}
        return {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(info)}

    def _relay(self, pipe: int) -> None:
        """Show its prompts as they come, and keep its words. A repeated failure is shown once."""
        shown = self._words if isinstance(self._last, LoginFailed) else ""
        self._words = ""
        with open(pipe, "rb", buffering=0) as stream:
            while data := stream.read(2**16):
                text = data.decode(errors="replace")
                self._words = (self._words + text)[-(2**16) :]
                if not shown.startswith(self._words):
                    show(text)

    def _parse(self, output: bytes) -> Grant:
        """The output holds the credential, so no error quotes it."""
        version = self._config.get("apiVersion")
        try:
            answer = json.loads(output)
            status = answer["status"]
            token = (status.get("token") or "").strip()
            pair = [status.get(key) or "" for key in ("clientCertificateData", "clientKeyData")]
            if answer["apiVersion"] != version or not (token or all(pair)):
                raise ValueError
            certificate = "\n".join(pair) if any(pair) else ""
            return Grant(token, certificate, expiry(status.get("expirationTimestamp")))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise self._failure(f"did not print an ExecCredential of {version}") from None

    def _failure(self, what: str) -> LoginFailed:
        return LoginFailed(
            f"The kubeconfig's credential plugin {self._name} {what}.",
            "Log in again, and check that `kubectl get pods` works.",
        )


def show(text: str) -> None:
    with contextlib.suppress(OSError):
        print(printable(text), end="", file=sys.stderr, flush=True)


def expiry(timestamp: str | None) -> float:
    if not timestamp:
        return math.inf
    whole_seconds = re.sub(r"\.\d+", "", timestamp)  # Python 3.10 cannot read nanoseconds
    return datetime.fromisoformat(whole_seconds.replace("Z", "+00:00")).timestamp()


def cluster_info(cluster: Entry) -> Json:
    extensions = {each.get("name"): each.values for each in cluster.children("extensions")}
    info = {key: cluster.get(key) for key in ("server", "tls-server-name", "proxy-url")}
    info |= {
        key: cluster.get(key, bool) for key in ("insecure-skip-tls-verify", "disable-compression")
    }
    authority = cluster.pem("certificate-authority")
    info["certificate-authority-data"] = base64.b64encode(authority).decode()
    config = extensions.get(f"{GROUP}/exec", {}).get("extension")
    return {key: value for key, value in info.items() if value} | {"config": config}


PLUGINS: dict[str, Plugin] = {}


def plugin_of(config: Entry, cluster: Entry) -> Plugin:
    """One for each login, however many connections a program makes."""
    key = repr((config.file, config.values, cluster.values))
    return PLUGINS.setdefault(key, Plugin(config, cluster))
