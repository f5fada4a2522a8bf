"""Types the handout's commands into one bash, in order."""

import re
import sys
from pathlib import Path

from harness.lab import KUBECTL
from support import ROOT, write

PRELUDE = """set -e
log=$PWD/handout.log
exec > >(tee "$log") 2>&1
trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
"""
PART = r"(?s)(.*?)```sh\n(.*?)\n```\n(?:<!-- until: (.*?) -->)?"


def follow_handout(space):
    script = PRELUDE
    for prose, commands, awaited in re.findall(PART, (ROOT / "docs/handout.md").read_text()):
        is_aside = "in a second terminal" in prose
        if is_aside:
            script += 'seen=$(wc -l <"$log")\n'
        script += commands + " &" * is_aside + "\n"
        if awaited:
            script += (
                f'until tail -n "+${{seen:-1}}" "$log" | grep -q "{awaited}"; do sleep 0.5; done\n'
            )
    path = f"{Path(sys.executable).parent}:{Path(KUBECTL).parent}:/usr/bin:/bin"
    space.env |= {"PATH": path}
    space.spawn("bash", write("handout.sh", script)).finish(patience=850)
