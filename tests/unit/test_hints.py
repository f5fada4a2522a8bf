import pytest

from bootstrap.results.hints import hint


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        ("python: can't open file '//train.py': [Errno 2] No such file or directory", "--code DIR"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'images'\n", "$DATA_DIR"),
    ],
)
def test_a_file_that_was_not_uploaded_is_explained(log, advice):
    assert advice in hint(log, 1)


def test_a_missing_file_that_the_script_got_over_is_not_blamed():
    assert hint("IOError: [Errno 2] No such file or directory: 'cache'\nValueError: no\n", 1) == ""
