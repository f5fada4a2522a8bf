import pytest

from bootstrap import InputError
from bootstrap.tools.lab.roster import read_roster, student_names
from support import write


def test_a_roster_as_a_spreadsheet_saves_it():
    text = '\ufeffName\r\n"Student One",\r\n\r\n# away\r\nStudent.Two@example.org\r\nÉlève 3\r\n'
    assert student_names(read_roster(write("class.csv", text))) == [
        "student-one",
        "student-two",
        "eleve-3",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b", "several columns"),
        ("\n", "has no names in it"),
        ("a.b\nA B", "both a-b"),
        ("数", "is not valid"),
    ],
)
def test_an_ambiguous_roster_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        student_names(read_roster(write("class.csv", text)))
