import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnav.errors import DbnavError
from dbnav.support.files import decoded
from dbnav.support.tables import has_column, read_table, reading, write_table

WRITABLE = st.characters(codec="utf-8", exclude_characters="\0\ufeff")


def read(tmp_path, content, **options):
    path = tmp_path / "t.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **(options or {"required": ["speaker"], "numeric": ["lip_height"]}))


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("speaker,lip_height\n007,1.5\nNA,\nZoë,-2\n", [2, 3, 4]),
        ("\ufeffspeaker,lip_height\r\n007,1.5\r\nNA,NA\r\nZoë,-2", [2, 3, 4]),
        ("speaker,lip_height\r007,1.5\rNA,\rZoë,-2\r", [2, 3, 4]),
        ("speaker;lip_height\r\n007;1,5\r\nNA;\r\nZoë;-2\r\n".encode("cp1252"), [2, 3, 4]),
        ("speaker\tlip_height\r\n007\t1.5\r\nNA\t\r\nZoë\t-2\r\n".encode("utf-16"), [2, 3, 4]),
        ("speaker,lip_height\n007,1.5\nNA,\nZoë,-2\n\nTotal,-0.5\nMean:,-0.25\n,\n", [2, 3, 4]),
        ("# speaker,lip_height\n007,1.5\nNA,\nZoë,-2\n", [2, 3, 4]),
        ("speaker;lip_height\n007;1,5\nNA;\nZoë;-2\n", [2, 3, 4]),
        ("speaker\tlip_height\n007\t1,5\nNA\t\nZoë\t\N{MINUS SIGN}2\n", [2, 3, 4]),
        (' Speaker , Lip Height \n 007 , "1,5"\nNA , \nZoë, -2e0\n', [2, 3, 4]),
        ("Results, by speaker; 2024\n,\nspeaker,lip_height\n007,1.5\n\n,\nNA,\nZoë,-2\n,\n", [4, 7, 8]),
        ("sep=;\n;speaker;lip_height;\n0;007;1.5;\n1;NA;;\n2;Zoë;-2;\n", [3, 4, 5]),
        ('"speaker","lip_height"\n"007\n","1.5"\n"NA",""\n"Zoë","-2"\n', [2, 4, 5]),
    ],
)
def test_tables_as_people_save_them_read_like_the_clean_one(tmp_path, content, lines):
    table = read(tmp_path, content)
    assert list(table.columns) == ["speaker", "lip_height"]
    assert table["speaker"].tolist() == ["007", "NA", "Zoë"]
    np.testing.assert_array_equal(table["lip_height"], [1.5, np.nan, -2])
    assert table.index.tolist() == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "looks empty"),
        ("speaker,lip_height\n", "no rows"),
        ("speakr,lip_height\na,1\n", r"t.csv:1: .*no column 'speaker'.*'speakr'"),
        ("speaker,speaker\na,b\n", "2 columns are named 'speaker'"),
        ("speaker lip_height\na 1\n", "separated by spaces"),
        ("1,2\n3,4\n", "Add a header row"),
        ("speaker,lip_height\na,1\nb,1,5\n", r"t.csv:3: the row has 3 cells"),
        ("speaker,lip_height\na,1\nb", r"t.csv:3: the row has 1 cells"),
        ("speaker,lip_height\na,1\n\nb,3 mm\n", r"t.csv:4: '3 mm' in column 'lip_height' is not a number"),
        ("speaker;lip_height\na;1.234\nb;1,5\n", r"t.csv:3: .*one decimal mark"),
        ("speaker\tlip_height\na\t1,234\n", r"t.csv:2: .*thousands mark"),
        ('speaker,lip_height\n"a,1\nb,2\n', r"t.csv:2: .*quotation marks"),
        ('speaker,lip_height\n"a,1\n"b,2\nc,3\n', r"t.csv:2: .*quotation marks"),
        ("speaker,lip_height\na,1\nb,2\0\0\0\0", r"t.csv:3: .*zero byte"),
        (b"speaker\nZo\x81\n", "Save it as UTF-8"),
    ],
)
def test_faults_and_ambiguities_are_named(tmp_path, content, message):
    with pytest.raises(DbnavError, match=message):
        read(tmp_path, content)


def test_absent_and_oversized_files_are_refused(tmp_path, monkeypatch):
    with pytest.raises(DbnavError, match=r"absent\.csv: cannot read"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setattr(reading, "MAX_BYTES", 5)
    with pytest.raises(DbnavError, match="over the limit"):
        read(tmp_path, "speaker\nann\n")


def test_a_column_is_looked_for_in_the_header_alone(tmp_path):
    (path := tmp_path / "t.csv").write_text("Notes,path,etc\nrain,wind\n1,2\n")
    assert not has_column(path, "path", ["rain", "wind"])
    path.write_text("Notes\nSpeaker; Path \nann;a.wav\n")
    assert has_column(path, "path", ["rain", "wind"])


def test_columns_that_differ_in_case_stay_apart(tmp_path):
    table = read(tmp_path, "X_0, x_0\n1, 2\n", numeric=["x_0"])
    assert table.to_dict("list") == {"X_0": ["1"], "x_0": [2.0]}


def test_a_title_is_found_without_expected_names(tmp_path):
    table = read(tmp_path, "Landmarks\n\nx0;note\n1,5;a\n", numeric=lambda name: name.startswith("x"))
    assert table.to_dict("list") == {"x0": [1.5], "note": ["a"]}


def test_a_row_of_empty_cells_can_be_a_missing_frame(tmp_path):
    table = read(tmp_path, "a,b\n,\n1,2\n\n,\n3,4\n,\n", numeric=["a", "b"], keep_empty_rows=True)
    np.testing.assert_array_equal(table["a"], [np.nan, 1, np.nan, 3])
    table = read(tmp_path, 'a\n1\n""\n3\n\n', numeric=["a"], keep_empty_rows=True)
    np.testing.assert_array_equal(table["a"], [1, np.nan, 3])
    for blank in "", "  ":
        with pytest.raises(DbnavError, match=r"t\.csv:3: a blank line"):
            read(tmp_path, f"a\n1\n{blank}\n3\n", numeric=["a"], keep_empty_rows=True)


@given(st.text(WRITABLE) | st.text("€5ñØ½ʃ,\n"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert decoded(text.encode(encoding), "t.csv") == text


@given(st.text("éÅß€’Ø½ a1,\n"))  # noqa: RUF001
def test_windows_text_is_read_however_unlike_prose(text):
    assert decoded(f"é {text}".encode("cp1252"), "t.csv") == f"é {text}"


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
def test_totals_are_left_out_with_a_note(tmp_path, label):
    rows = "".join(f"a,{n}.25\n" for n in range(10))
    table = read(tmp_path, f"speaker,lip_height\n{rows}{label},47.5\n")
    assert table["lip_height"].tolist() == [n + 0.25 for n in range(10)]
    assert "totals below line 11" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ("a,1,\nb,2,\nc,3,\n", []),
        ("a,1,\ntotal,2,\ntotal,3,\n", []),
        ("a,1,\nb,2,\ntotal,7,\n", ["total"]),
        ("a,1,a.wav\nb,2,b.wav\nSum,7,c.wav\n", []),
    ],
)
def test_data_that_resemble_totals_are_kept(tmp_path, rows, values):
    table = read(tmp_path, f"name,x,file\n{rows}", numeric=["x"], values=values)
    assert (len(table), table.attrs["notes"]) == (3, [])


@given(st.lists(st.floats(), min_size=1, max_size=8))
def test_pandas_reads_from_our_file_what_it_reads_from_its_own(tmp_path, numbers):
    frame = pd.DataFrame({"x": numbers}).assign(n=-3, small=np.float32(0.1), flag=True, text='a,"b"', mixed=None)
    write_table(frame, tmp_path / "ours.csv")
    frame.to_csv(tmp_path / "its.csv", index=False)
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / name) for name in ("ours.csv", "its.csv")), rtol=1e-15)


def test_a_table_of_many_blocks_keeps_every_digit_and_line(tmp_path):
    values = np.random.default_rng(0).normal(size=(25_000, 2))
    write_table(pd.DataFrame(values, columns=["a", "b"]), tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv", numeric=["a", "b"])
    np.testing.assert_array_equal(table, values)
    np.testing.assert_array_equal(table.index, np.arange(2, 25_002))


@given(st.lists(st.text("'=+-@ \t\r\n\",;1.aé") | st.text(WRITABLE, max_size=8), min_size=1, max_size=6))
def test_written_text_is_no_formula_and_comes_back_the_same(tmp_path, texts):
    path = tmp_path / "t.csv"
    write_table(pd.DataFrame({"n": range(len(texts)), "text": texts}), path)
    assert read_table(path, required=["n", "text"])["text"].tolist() == texts
    with path.open(encoding="utf-8", newline="") as file:
        for _, cell in csv.reader(file):
            assert not cell.startswith(tuple("=+-@\t\r")) or np.isfinite(float(cell))


@given(st.text('ab1,;\t."\r\n\0 -', max_size=40) | st.binary(max_size=40), st.booleans(), st.sampled_from(["", "a"]))
def test_any_content_gives_a_table_or_a_dbnav_error(tmp_path, content, keep_empty_rows, numeric):
    try:
        table = read(tmp_path, content, numeric=list(numeric), keep_empty_rows=keep_empty_rows)
    except DbnavError as error:
        assert str(error).startswith(str(tmp_path / "t.csv"))
    else:
        assert len(table) and table.index.is_monotonic_increasing
