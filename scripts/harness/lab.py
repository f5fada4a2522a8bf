"""The cluster of scripts/lab."""

import os
import shutil
import subprocess
from pathlib import Path

SCRIPTS = Path(__file__).parent.parent / "lab"
HOME = Path(os.environ.get("LAB_DIR", "/var/tmp/k8s-lab"))
KUBECONFIG = HOME / "kubeconfig"
KUBECTL = shutil.which("kubectl", path=HOME / "tools/bin") or shutil.which("kubectl") or "kubectl"


def image(tag: str) -> str:
    return f"lab.invalid/tensorflow:{tag}"


def run(script: str, *words: str) -> str:
    argv = [str(SCRIPTS / script), *words]
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, timeout=1500).stdout


def is_up() -> bool:
    argv = [KUBECTL, f"--kubeconfig={KUBECONFIG}", "--request-timeout=5s", "get", "--raw=/readyz"]
    return KUBECONFIG.exists() and not subprocess.run(argv, capture_output=True).returncode
