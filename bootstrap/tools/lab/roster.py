"""Students' names, as an instructor types or exports them, and the names that they get."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from bootstrap.errors import InputError, refuse_all
from bootstrap.plan.text import read_text

HEADINGS = ("name", "names", "student", "students", "username", "login", "email", "e-mail")
MAX_NAME = 50


def read_roster(file: str | Path) -> list[str]:
    """One name or e-mail address on each line. Skips blank lines, # comments and a heading."""
    names: list[str] = []
    for number, line in enumerate(read_text(Path(file)).splitlines(), 1):
        name = line.partition("#")[0].strip().strip(",;").strip().strip("\"'").strip()
        if re.search(r"[,;\t]", name):
            raise InputError(
                f"Line {number} of {file} has several columns.", "Keep only the column of names."
            )
        if name and (names or name.lower() not in HEADINGS):
            names.append(name)
    if not names:
        raise InputError(f"{file} has no names in it.", "Put one name on each line.")
    return names


def student_names(given: Sequence[str]) -> list[str]:
    """Lower case, with dashes for spaces, and of an e-mail address only what is before the @."""
    if isinstance(given, str) or not given:
        raise InputError("No student is named.", "Give a list of names, or --roster FILE.")
    names: dict[str, str] = {}
    problems = []
    for text in given:
        letters = unicodedata.normalize("NFKD", text.partition("@")[0].strip().lower())
        plain = "".join(each for each in letters if not unicodedata.combining(each))
        name = re.sub(r"[\s._'+-]+", "-", plain).strip("-")
        if not re.fullmatch(rf"[a-z0-9-]{{1,{MAX_NAME}}}", name):
            remedy = f"Write it with up to {MAX_NAME} letters from a to z, digits and dashes."
            problems.append(InputError(f"{text!r} is not valid in a namespace's name.", remedy))
        elif name in names:
            remedy = "Give each student a name of their own."
            problems.append(InputError(f"{names[name]!r} and {text!r} are both {name}.", remedy))
        names[name] = text
    refuse_all(problems)
    return list(names)
