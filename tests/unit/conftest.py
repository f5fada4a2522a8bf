import os

import pytest

from support.logins import World
from support.servers import Serving, Tunnel, Witness, make_pki


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    return folder, make_pki(folder)


@pytest.fixture
def world(pki, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", "config")
    folder, tls = pki
    with Witness(tls) as a, Witness(tls) as b, Witness() as plain, Serving(Tunnel) as proxy:
        yield World(folder, a, b, plain, proxy)
