"""Tells what it was started with, on Python 2.7 too."""

import json
import os
import sys


def files(folder):
    found = [os.path.join(top, name) for top, _, names in os.walk(folder) for name in names]
    return sorted(os.path.relpath(path, folder) for path in found if not path.endswith(".pyc"))


facts = {"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "uid": os.getuid()}
facts.update(code=files("/bootstrap/code"), data=files(os.environ["DATA_DIR"]))
with open(os.path.join(os.environ["TRAIN_DIR"], "report.json"), "w") as file:
    json.dump(facts, file)
