import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaltrack.core import textfiles
from evaltrack.core.errors import InputError
from evaltrack.core.textfiles import parse_boxes, parse_integers, parse_names, read_boxes, read_csv

BOXES = [[1.5, 2, 30, 40], [-5, 6.25, 70, 80]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,30,40\n-5,6.25,70,80\n",
        "1.5\t2\t30\t40\r\n-5\t6.25\t70\t80",
        "1.5,2,30,40\r-5,6.25,70,80\r",
        "  1.5   2  30  40\n -5  6.25  70  80 \n",
        "1.5, 2, 30, 40,\n-5\t6.25 70,80\n",
        "\ufeff1.5;2;30;40\n\n;;;\n-5;6.25;70;80\n\n",
        "1,5;2;30;40\n-5;6,25;70;80\n",
        "1,5\t2,0\t30,0\t40,0\n-5,0\t6,25\t70,0\t80,0\n",
        "Results of run 3\n\nX,Y,W,H\n1.5,2,30,40\n# a remark\n-5,6.25,70,80\n",
        "w,h,x,y\n30,40,1.5,2\n70,80,-5,6.25\n",
        '"1.5","2","30","40"\n"-5","6.25","70","80"\n',
        "[1.5, 2, 30, 40]\n[-5, 6.25, 70, 80]\n",
        "15e-1,+2,3.0E+01,040\n−5.,6.25,70,80\n",
        "1.5,2,31.5,2,31.5,42,1.5,42\n30,6.25,65,40,30,86.25,-5,40\n",
    ],
)
def test_boxes_as_people_save_them(text):
    assert parse_boxes(text.encode(), "f").tolist() == BOXES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n1,2,3\n1,2,3,4,5\n", "line 2: found 3 numbers"),
        ("1,2,3,4,0.9\n", "line 1: found 5 numbers"),
        ("1,2,3,4\n1,,3,4\n", "line 2: cannot read"),
        ("1,2,3,4\nlost\n", "line 2: cannot read"),
        ("1,2,3x,4\n1,2,3,4\n", "line 1: cannot read"),
        ("1,2,3,4\n1,2,3,4,5,6,7,8\n", "line 2: boxes and polygons"),
        ("1,5 2,5 3,5 4,5\n", "two ways"),
        ("1,234;5.5;6;7\n", "two ways"),
        ("x1,y1,x2,y2\n1,2,3,4\n", "left, top, width, height"),
        ("cx,cy,w,h\n1,2,3,4\n", "left, top, width, height"),
        ("nothing here\n", "no numbers"),
        ("1,2,3,4\n1,2\r3,4\n", "line 2: found 2 numbers"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(InputError, match=f"car.txt.*{message}"):
        parse_boxes(text.encode(), "car.txt")


def test_nan_and_nothing():
    assert np.isnan(parse_boxes(b"NaN,nan,-nan,NAN\n", "f")).all()
    assert parse_boxes(b"\n", "f").shape == (0, 4)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False) | st.integers(-(10**25), 10**25)] * 4), min_size=1, max_size=4),
    st.sampled_from(["{}", "{:.3f}", "{:.18e}", "{:.25f}"]),
    st.sampled_from(",\t ;"),
)
def test_numbers_are_read_exactly_as_python_reads_them(rows, style, separator):
    fields = [[style.format(value) for value in row] for row in rows]
    text = "\n".join(separator.join(row) for row in fields)
    assert parse_boxes(text.encode(), "f").tolist() == [[float(field) for field in row] for row in fields]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('0123456789,;.-e \t\r\nx"', max_size=30))
def test_the_fast_reader_never_disagrees_with_the_careful_one(text):
    def outcome(data):
        try:
            return parse_boxes(data, "f").tolist()
        except InputError:
            return None

    data = f"1,2,3,4\n{text}".encode()
    assert outcome(data) == outcome(b"\xef\xbb\xbf" + data)  # the mark sends it the careful way


@pytest.mark.parametrize(
    "text", ["0,1,1,0", "0\n1\n1\n0\n", "0 1 1 0\r\n", "absent\r\n0\r\n1.0\r\n\r\n1\r\n0", "0;1;1;0;"]
)
def test_flags(text):
    assert parse_integers(text.encode(), "f").tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("text", ["0,0.5", "0,nan"])
def test_flags_are_whole(text):
    with pytest.raises(InputError, match="value 2"):
        parse_integers(text.encode(), "f")


def test_names():
    assert parse_names('\ufeffcar-1\r\n\r\n my clip \r\n"猫-2",\n'.encode(), "f") == ["car-1", "my clip", "猫-2"]


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_boxes(tmp_path / "absent.txt")
    with pytest.raises(InputError, match="UTF-8"):
        parse_boxes("1,2,3,4".encode("utf-16"), "f")
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(textfiles.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 32 MB"):
        read_boxes(tmp_path / "huge.txt")
    with pytest.raises(InputError, match="limit of 1,000,000 lines"):
        parse_boxes(b"1,2,3,4\n" * (textfiles.MAX_LINES + 1), "f")


@pytest.mark.parametrize(
    "text", ['Name,Note\na,"x; y"\n', 'My table\r\n\r\nNAME;Note;\r\n;;\r\na;"x; y";\r\n', "Note\tname\nx; y\t a \n"]
)
def test_csv(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode("utf-8-sig"))
    assert [row for _, row in read_csv(tmp_path / "t.csv", ("name",))] == [{"name": "a", "Note": "x; y"}]


@pytest.mark.parametrize(("text", "message"), [("a,b\n1,2\n", "no header"), ("name,b\n1,2,5\n", "line 2: more cells")])
def test_csv_faults(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_csv(tmp_path / "t.csv", ("name",)))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.tuples(*[st.floats(-1e4, 1e4) | st.just(np.nan)] * 4), min_size=1, max_size=5),
    st.sampled_from([",", ", ", "\t", " ", "  ", ";", "; "]),
    st.sampled_from(["\n", "\r\n", "\r", "\r\n\r\n", " \n"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from([[], [["x", "y", "w", "h"]], [["Run 3"], ["left", "top", "width", "height"]]]),
    st.sampled_from(["{!r}", "{:.17e}"]),
)
def test_any_mix_of_habits_gives_the_same_boxes(boxes, separator, newline, mark, titles, style):
    lines = titles + [[style.format(value) for value in box] for box in boxes]
    text = mark + newline.join(separator.join(line) for line in lines)
    np.testing.assert_array_equal(parse_boxes(text.encode(), "f"), boxes)
