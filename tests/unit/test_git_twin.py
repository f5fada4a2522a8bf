"""--code sends what git sees: the same folder and rules are given to git and to us."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bootstrap.events import ignore
from bootstrap.plan.payload.project import project_files
from support import write

FOLDERS = ["", "a/", "a/b/", "b/", "b/a/c/"]
NAMES = ["a.py", "ab", "B", "é.py", "x ", "#n", "!n", "[a]", "-"]
GLOBS = [
    *("a", "b", "c", "*", "**", "***", "*.py", "a*", "?", "??", "?.py", "??.py", "*b*", "é*"),
    *("[ab]", "[!a]", "[^a]*", "[a-c]", "[c-a]", "[a-]", "[]a]", "[[:upper:]]", "[[:no:]]", "[a"),
    *("[", "[]", r"\[a\]", r"\#n", "#n", r"\!n", "x ", "x\\ ", "a\\", "", ".", "**.py", " a"),
]
RULE = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(st.sampled_from(GLOBS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", "  ", "\r"]),
).map("".join)
RULES = st.lists(RULE, max_size=5)


def git(*words, folder="project"):
    return subprocess.check_output(["git", "-C", folder, *words], stderr=subprocess.DEVNULL)


def seen_by_git(folder="project"):
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=folder)
    return sorted(filter(None, os.fsdecode(listed).split("\0")))


def sent(folder="project", on_event=ignore):
    return sorted(name for name, _ in project_files(Path(folder), (), on_event))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for folder in FOLDERS:
        for name in NAMES:
            write(f"project/{folder}{name}", "")
    git("init")


@settings(max_examples=150)
@given(top=RULES, nested=RULES, private=RULES)
@example(top=["*", "!*/", "!*.py"], nested=[], private=[])
@example(top=["ab\r\r", ""], nested=["a\r"], private=[])
@example(top=["a/", "!a/b/a.py", "!", "\\"], nested=["!*"], private=["b/**/ab"])
def test_generated_rules(top, nested, private):
    write("project/.gitignore", "\n".join(top))
    write("project/a/.gitignore", "\n".join(nested))
    write("project/.git/info/exclude", "\n".join(private))
    assert sent() == seen_by_git()


def test_tracked_files_and_the_users_own_rules():
    write("project/.gitignore", "a/\n*.py\n")
    write(".config/git/ignore", "B\n")
    git("add", "--force", "a/b/ab", "b/a.py")
    assert {"a/b/ab", "b/a.py"} <= set(sent()) and "B" not in sent()
    for folder in "project", "project/a", "project/b":
        assert sent(folder) == seen_by_git(folder)


def test_a_folder_that_git_ignores_whole_is_sent_when_it_is_named():
    write("project/.gitignore", "b/\n*.py\n")
    assert "ab" in sent("project/b") and "a.py" not in sent("project/b")


def test_without_git_the_rules_still_hold_and_a_note_says_what_may_lack(monkeypatch):
    write("project/.gitignore", "*\n!*/\n!*.py\n")
    expected, notices = seen_by_git(), []
    monkeypatch.setenv("PATH", "")
    assert sent(on_event=notices.append) == expected and "tracked" in notices.pop().text
    shutil.rmtree("project/.git")
    assert sent(on_event=notices.append) == expected and not notices
