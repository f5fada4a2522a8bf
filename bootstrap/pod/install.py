"""install.py REQUIREMENTS: pip-install into $PYTHONUSERBASE, unless that has been done."""

import os
import subprocess
import sys


def main():
    folder = os.environ["PYTHONUSERBASE"]
    stamp = os.path.join(folder, "installed")
    if os.path.exists(stamp):
        print("The requirements are already installed")
        return
    # --user keeps what the image has, TensorFlow above all. A virtual environment forbids it.
    is_virtual = (
        hasattr(sys, "real_prefix") or getattr(sys, "base_prefix", sys.prefix) != sys.prefix
    )
    place = ["--target", os.path.join(folder, "site")] if is_virtual else ["--user"]
    os.environ.update(PIP_BREAK_SYSTEM_PACKAGES="1", PIP_DISABLE_PIP_VERSION_CHECK="1")
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--retries", "2"]
    if subprocess.call(pip + place + ["-r", sys.argv[1]]):
        sys.exit(1)
    if not os.path.isdir(folder):
        os.makedirs(folder)
    open(stamp, "w").close()


if __name__ == "__main__":
    main()
