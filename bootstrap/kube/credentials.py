"""Finds the server, the credentials and the namespace, as kubectl would."""

import logging
import os
import ssl
import threading
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from kubernetes.stream.ws_client import websocket_proxycare

from bootstrap.errors import ClusterError

IN_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
BAD_KUBECONFIG = (
    config.ConfigException,
    yaml.YAMLError,
    OSError,
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
)

logging.getLogger("websocket").addHandler(logging.NullHandler())


class Trust(NamedTuple):
    """How the server is recognised."""

    authority: bytes
    server_name: str | None
    is_verified: bool


class Credentials:
    """A loaded kubeconfig, in the forms that requests and websockets each need."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._settings = client.Configuration()
        self._lock = threading.Lock()
        paths = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        try:
            self.namespace = self._load(paths, context, is_named=bool(kubeconfig or context))
            self.tls = self._make_tls()
        except BAD_KUBECONFIG as error:
            # A YAML error quotes its line, which may hold a token.
            cause = "it is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            raise ClusterError(
                f"Cannot use the kubeconfig {paths}: {cause}",
                "Check it with `kubectl config get-contexts`, or pass --kubeconfig and --context.",
            ) from None
        self._settings.connection_pool_maxsize = 32
        self.server: str = self._settings.host
        self.pool = RESTClientObject(self._settings).pool_manager

    def _load(self, paths: str, context: str | None, is_named: bool) -> str:
        merged = KubeConfigMerger(paths)
        if merged.config is not None:
            loader = KubeConfigLoader(
                merged.config, context, config_base_path=None, config_persister=merged.save_changes
            )
            loader.load_and_set(self._settings)
            return str(loader.current_context["context"].get("namespace") or "default")
        if not is_named and IN_POD_NAMESPACE.exists():
            config.load_incluster_config(self._settings)
            return IN_POD_NAMESPACE.read_text().strip()
        raise ClusterError(
            f"There is no kubeconfig at {paths}.",
            "Start a cluster (`minikube start`), pass --kubeconfig, or train here with --local.",
        )

    def _make_tls(self) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self._settings.verify_ssl:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif self._settings.ssl_ca_cert:
            tls.load_verify_locations(self._settings.ssl_ca_cert)
        else:
            tls.load_default_certs()
        if self._settings.cert_file:
            tls.load_cert_chain(self._settings.cert_file, self._settings.key_file)
        return tls

    def trust(self) -> Trust:
        settings = self._settings
        authority = Path(settings.ssl_ca_cert).read_bytes() if settings.ssl_ca_cert else b""
        return Trust(authority, settings.tls_server_name, settings.verify_ssl)

    def headers(self) -> dict[str, str]:
        with self._lock:  # asking for the token renews one that has expired
            return {each["key"]: each["value"] for each in self._settings.auth_settings().values()}

    def socket_options(self) -> dict[str, Any]:
        """What websocket-client needs to reach the server as the pool does."""
        tls = {"context": self.tls, "server_hostname": self._settings.tls_server_name}
        options = {"sslopt": {key: value for key, value in tls.items() if value}}
        if not should_bypass_proxies(self.server, self._settings.no_proxy or ""):
            websocket_proxycare(options, self._settings, self.server, None)
        return options
