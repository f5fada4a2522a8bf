"""Prints this interpreter's version and its TensorFlow's, without the cost of importing that."""

import json
import os
import re
import sys

DISTRIBUTION = (
    r"(?:\w+_)?(?:tensorflow|tf_nightly)(?:_(?:cpu|gpu|rocm|aarch64|cpu_aws))?-(\d+\.\d+)"
)


def installed_names():
    for folder in sys.path:
        if os.path.isdir(folder) and os.access(folder, os.R_OK):
            for name in sorted(os.listdir(folder)):
                yield name


def main():
    facts = {"python": "%d.%d" % sys.version_info[:2]}
    names = list(installed_names())
    versions = [found.group(1) for found in map(re.compile(DISTRIBUTION).match, names) if found]
    if "tensorflow" in names or versions:
        facts["tensorflow"] = versions[0] if versions else ""
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
