"""Kubeconfigs for two servers, and a credential plugin that does as it is told."""

import base64
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from support import write
from support.servers import Serving, Witness

V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable}
import json, os, pathlib, sys
here = pathlib.Path(__file__).parent
with open(here / "calls", "a") as calls:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=calls)
if (here / "complaint").exists():
    sys.exit((here / "complaint").read_text())
print(os.environ.get("PROMPT", ""), end="", file=sys.stderr)
print(os.path.expandvars((here / "answer").read_text()).replace("ARGS", "+".join(sys.argv[1:])))
"""


def plugin(folder="bin", version=V1, **status):
    """The `exec` of a user. Calling it again changes what the plugin answers."""
    write(f"{folder}/login", PLUGIN).chmod(0o755)
    answer = {"kind": "ExecCredential", "apiVersion": version, "status": status}
    write(f"{folder}/answer.new", json.dumps(answer)).replace(f"{folder}/answer")
    command = str(Path(folder, "login").absolute())
    return {"apiVersion": V1, "command": command, "interactiveMode": "IfAvailable"}


def plugin_calls():
    return [json.loads(line) for line in Path("bin/calls").read_text().splitlines()]


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.123456789Z", time.gmtime(time.time() + seconds))


def id_token(seconds):
    claims = json.dumps({"exp": int(time.time()) // 60 * 60 + seconds}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.SECRET"


@dataclass
class World:
    pki: Path
    a: Witness
    b: Witness
    plain: Witness
    proxy: Serving

    def data(self, name):
        return base64.b64encode((self.pki / name).read_bytes()).decode()

    def document(self, user=None, cluster=None, context=None, name="one"):
        cluster = {"server": self.a.url, "certificate-authority-data": self.data("ca.crt")} | (
            cluster or {}
        )
        context = {"cluster": name, "user": name} | (context or {})
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": "SECRET"} if user is None else user}],
            "contexts": [{"name": name, "context": context}],
        }

    def config(self, path="config", top=None, **parts):
        return write(path, yaml.safe_dump(self.document(**parts) | (top or {})))
