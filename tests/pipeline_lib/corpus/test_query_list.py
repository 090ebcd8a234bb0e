import os

import pytest

from resight.pipeline_lib.corpus.query_list import BadRow, QueryRow, read_query_list
from resight.pipeline_lib.errors import UserError

HEADER = "image,x1,y1,x2,y2,name\n"
CLEAN = HEADER + "a.jpg,1,2,30.5,40,Café\nsub/b.jpg,,,,,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("a.jpg", "sub/b.jpg", "c, d;e.jpg", "#1.jpg"):
        (tmp_path / name).touch()

    def read(content):
        (tmp_path / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_query_list(tmp_path / "list.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("30.5", "30,5"),
        CLEAN.replace("30.5", '"30,5"'),
        CLEAN.replace("30.5", "3.05e1"),
        CLEAN.replace("a.jpg", '"a.jpg" '),
        CLEAN.replace("sub/", "sub\\"),
        CLEAN.replace(",,,,,", ""),
        CLEAN.replace(",,,,,", ",NA,NA,NA,NA,"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("sub/", "# the second\n" + HEADER + "sub/"),
        CLEAN.replace(HEADER, "Image,X1 (px),Y_1,x 2,Y2,NAME\n"),
        'Things to find; 5" wide, or so\n\n' + CLEAN,
        "Image\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        ",name,note,y2,x2,y1,x1,image\n0,Café,mine,40,30.5,2,1,a.jpg\n1,,,,,,,sub/b.jpg\n",
    ],
)
def test_list_as_people_save_it_equals_the_clean_one(text, read, tmp_path):
    assert [(row.number, row.image, row.box, row.name) for row in read(text)] == [
        (0, tmp_path / "a.jpg", (1, 2, 30.5, 40), "Café"),
        (1, tmp_path / "sub/b.jpg", None, None),
    ]


def test_rows_know_their_lines(read):
    rows = read('Title\n\nimage,name\na.jpg,"two\nlines"\n\na.jpg,x\n')
    assert [(row.number, row.line, row.name) for row in rows] == [(0, 4, "two\nlines"), (1, 7, "x")]


def test_list_of_one_column_takes_whole_lines(read, tmp_path):
    rows = read(f'image\nc, d;e.jpg\n"c, d;e.jpg"\n#1.jpg\n{tmp_path}/a.jpg\n')
    assert [row.image.name for row in rows] == ["c, d;e.jpg", "c, d;e.jpg", "#1.jpg", "a.jpg"]


def test_paths_start_from_the_list_or_from_home(read, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "sub"))
    monkeypatch.chdir(tmp_path / "sub")
    read("image\na.jpg\n~/b.jpg\n")
    rows = read_query_list("../list.csv")
    assert [row.image.resolve().relative_to(tmp_path).as_posix() for row in rows] == ["a.jpg", "sub/b.jpg"]
    assert all(row.image.is_absolute() for row in rows)


def test_accents_are_found_however_they_are_composed(read, tmp_path):
    (tmp_path / "caf\xe9.jpg").touch()
    (tmp_path / "the\u0301.jpg").touch()
    assert [row.image.exists() for row in read("image\ncafe\u0301.jpg\nth\xe9.jpg\n")] == [True, True]


def test_file_name_that_is_not_utf8_survives(read, tmp_path):
    try:
        (tmp_path / os.fsdecode(b"caf\xe9.jpg")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert os.fsencode(read(b"image\ncaf\xe9.jpg\n")[0].image.name) == b"caf\xe9.jpg"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b",1,2,3,4,", "names no image"),
        (b"gone.jpg,,,,,", "no image gone.jpg"),
        (b"a\0.jpg,,,,,", "no image"),
        (b"a.jpg,1,2,,4,", "no x2"),
        (b"a.jpg,1,2,wide,4,", "x2 is 'wide'"),
        (b"a.jpg,1,2,inf,4,", "not finite"),
        (b"a.jpg,5,2,3,4,", "empty"),
        (b"a.jpg,1,5,2,5,30,5,40,5,", "cells"),
        (b'a.jpg,1,2,"1,234",4,', "two ways"),
        (b'"a.jpg,1,2,3,4,', "quote"),
        (b"a.jpg,,,,,Caf\xe9", "UTF-8"),
        (b"caf\xe9.jpg,,,,,", "UTF-8"),
    ],
)
def test_bad_row_gives_its_cause_and_costs_no_other(row, cause, read):
    before, bad, after = read(HEADER.encode() + b"a.jpg\n" + row + b'\n"sub/b.jpg"\n')
    assert isinstance(before, QueryRow) and isinstance(after, QueryRow) and isinstance(bad, BadRow)
    assert (bad.number, bad.line, after.number, after.line) == (1, 3, 2, 4)
    assert cause in bad.reason


@pytest.mark.parametrize(
    ("x2", "y2", "expected"),
    [
        ("1,234", "9,5", 1.234),
        ("1.234", "9.5", 1.234),
        ("1.234,5", "9", 1234.5),
        ("1,234.5", "9", 1234.5),
        ("1\u202f234", "9", 1234),
        ("1.234", "9", None),
        ("1.234", "9,5", None),
    ],
)
def test_number_with_two_readings_is_settled_by_the_others_or_refused(x2, y2, expected, read):
    [row] = read(f"image;x1;y1;x2;y2\na.jpg;0;0;{x2};{y2}\n")
    assert row.box[2] == expected if expected else "two ways" in row.reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header"),
        ("a.jpg,1,2,3,4\n", "no header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"\xff\xd8\xff" + bytes(200_000), "no header"),
        (HEADER + "\n", "no rows"),
        ("image,Image\na.jpg,b.jpg\n", "more than once"),
        ("image,x1,y1,x2\na.jpg,1,2,3\n", "no `y2`"),
        ("image,x,y,w,h\na.jpg,1,2,3,4\n", "no `x1`"),
        ("image,x_min,y_min,x_max,y_max\na.jpg,1,2,3,4\n", "no `x1`"),
    ],
    ids=range(9),
)
def test_fault_of_the_whole_list_names_it(content, cause, read):
    with pytest.raises(UserError, match=rf"list\.csv.*{cause}"):
        read(content)


def test_missing_list_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match=r"gone\.csv"):
        read_query_list(tmp_path / "gone.csv")
