from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbnav.corpora.labels import Span, read_alignment, read_labels
from dbnav.errors import DbnavError


def test_words_come_in_seconds_without_pauses(tmp_path):
    path = tmp_path / "a.align"
    path.write_bytes(b"\xef\xbb\xbf0 12500 sil\r\n12500\t25000\tSet\r\n\r\n25000 26000 sp\r\n 26000  50000 red\r\n")
    assert read_alignment(path) == (Span("set", 0.5, 1.0), Span("red", 1.04, 2.0))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"0 0.5 sil\n0.5 0.9 set\n", ":2: the labels last 0.036 ms in all"),
        (b"0 1000 sil\n1000 2,5 set\n", ":2: expected 'start end label'"),
        (b"0 10\n", ":1: expected"),
        (b"0 2000 set\n1000 3000 red\n", ":2: the times of 'red' run backwards"),
        (b"0 1000 sil\n", "no words"),
        (b"0 99999999999999 set", ":1: a time of 'set' is over the limit"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    (tmp_path / "a.align").write_bytes(content)
    with pytest.raises(DbnavError, match=message):
        read_alignment(tmp_path / "a.align")


def textgrid(tiers, long):
    """As Praat writes it. A tier is a name and a list of (start, end, text), or of (time, mark) for points."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]

    def add(comment, value=""):
        quoted = '"' + value.replace('"', '""') + '"' if comment.endswith("= ") and isinstance(value, str) else value
        lines.extend([f"{comment}{quoted} "] if long else [str(quoted)] * (quoted != ""))

    add("xmin = ", 0), add("xmax = ", 3), add("tiers? ", "<exists>"), add("size = ", len(tiers)), add("item []:")
    for number, (name, items) in enumerate(tiers, 1):
        kind, part, keys = ("IntervalTier", "intervals", ("xmin", "xmax", "text"))
        if len(items[0]) == 2:
            kind, part, keys = ("TextTier", "points", ("number", "mark"))
        add(f"    item [{number}]:"), add("class = ", kind), add("name = ", name), add("xmin = ", 0), add("xmax = ", 3)
        add(f"{part}: size = ", len(items))
        for place, item in enumerate(items, 1):
            add(f"{part} [{place}]:")
            for key, value in zip(keys, item, strict=True):
                add(f"    {key} = ", value)
    return "\n".join(lines) + "\n"


TIERS = [
    ("Words", [(0, 0.5, ""), (0.5, 3, "She")]),
    ("tones", [(1.5, "H*")]),
    ("phones", [(0, 0.5, "sil"), (0.5, 1.25, "S"), (1.25, 3, "\N{LATIN SMALL LETTER SCHWA}")]),
]


@pytest.mark.parametrize("long", [True, False])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_textgrid_tiers(tmp_path, long, encoding, newline):
    (path := tmp_path / "a.TextGrid").write_text(textgrid(TIERS, long), encoding, newline=newline)
    assert read_labels(path) == ("phones", (Span("S", 0.5, 1.25), Span("\N{LATIN SMALL LETTER SCHWA}", 1.25, 3)))
    assert read_labels(path, "words") == ("Words", (Span("she", 0.5, 3),))
    assert read_alignment(path) == (Span("she", 0.5, 3),)


@given(st.text('ab1 ."!=<[\n', min_size=1).filter(str.strip), st.booleans())
def test_any_text_is_a_label(tmp_path_factory, label, long):
    (path := tmp_path_factory.mktemp("grid") / "a.textgrid").write_text(textgrid([("x", [(1e-5, 3, label)])], long))
    assert read_labels(path) == ("x", (Span(label.strip(), 1e-5, 3),))


def test_htk_levels_scores_and_contexts(tmp_path):
    (path := tmp_path / "a.rec").write_text(
        "0 1000000 sil -80.5 SENT-START\n1000000 2000000 ay+s -1e2 ICE -3\n2000000 3000000 ay-s -70\n"
        "3000000 3500000 sp\n3500000 5000000 s-t+iy TEA\n///\n0 5000000 other\n"
    )
    assert read_labels(path) == ("phones", (Span("ay", 0.1, 0.2), Span("s", 0.2, 0.3), Span("t", 0.35, 0.5)))
    assert read_alignment(path) == (Span("ice", 0.1, 0.3), Span("tea", 0.35, 0.5))


def test_a_master_label_file_is_searched_by_name_and_folder(tmp_path):
    entries = {"*/a.lab": "x-ray", "*/s1/b.lab": "one", "*/s2/b.lab": "two"}
    (path := tmp_path / "all.mlf").write_text(
        "#!MLF!#\n" + "".join(f'"{name}"\n0 10000000 {label}\n.\n' for name, label in entries.items())
    )
    assert read_labels(path, recording=Path("s1/a.wav")) == ("labels", (Span("x-ray", 0, 1),))
    assert read_alignment(path, Path("s2/b.wav")) == (Span("two", 0, 1),)
    with pytest.raises(DbnavError, match="2 entries for 'b'"):
        read_labels(path, recording=Path("s3/b.wav"))


def test_another_speakers_entry_is_not_taken(tmp_path):
    (path := tmp_path / "all.mlf").write_text('"*/s1/a.lab"\n0 1000000 one\n.\n"*/s2/b.lab"\n0 1000000 two\n.\n')
    assert read_alignment(path, Path("wav/a.wav")) == (Span("one", 0, 0.1),)
    with pytest.raises(DbnavError, match="0 entries for 's2/a'"):
        read_labels(path, recording=Path("s2/a.wav"))


@pytest.mark.parametrize(
    ("written", "label"), [(r"caf\303\251", "café"), ('"1"', "1"), ("'1'", "1"), (r"\'em", "'em"), ("r\\", "r\\")]
)
def test_htk_quotes_and_escapes(tmp_path, written, label):
    (path := tmp_path / "a.rec").write_text(f"0 1000000 a -7.5 {written}\n")
    assert read_alignment(path) == (Span(label, 0, 0.1),)


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (['"new york"', "'el paso' -3.5", "'em", r'"a \" b"'], ["new york", "el paso", "'em", 'a " b']),
        (["k", "k-ae", "ae-t"], ["k", "ae", "t"]),
        (["sil", "sil-k", "k-ae", "sp", "ae-t", "t-sil"], ["k", "ae", "t"]),
        (["k+ae", "ae+t", "t"], ["k", "ae", "t"]),
        (["twenty", "twenty-one"], ["twenty", "twenty-one"]),
        (["an", "x-ray"], ["an", "x-ray"]),
        (["t", "ax-h", "d"], ["t", "ax-h", "d"]),
    ],
)
def test_htk_labels_with_spaces_hyphens_and_decimal_times(tmp_path, written, labels):
    (path := tmp_path / "a.lab").write_text("".join(f"{n}e6 {n + 1}000000.0 {x}\n" for n, x in enumerate(written)))
    _, spans = read_labels(path)
    assert [span.label for span in spans] == labels
    assert all(span.end_s - span.start_s == pytest.approx(0.1) for span in spans)


def test_timit_phones_words_and_sentence(tmp_path):
    (tmp_path / "SA1.PHN").write_text("0 1600 h#\n1600 3200 ax-h\n3200 4800 s\n4800 5600 epi\n5600 8000 ey\n")
    (tmp_path / "SA1.WRD").write_text("1600 4800 us\n3200 8000 say\n")
    (tmp_path / "SA1.TXT").write_text("0 8000 Us, say.\n")
    phones = Span("ax-h", 0.1, 0.2), Span("s", 0.2, 0.3), Span("ey", 0.35, 0.5)
    words = Span("us", 0.1, 0.25), Span("say", 0.25, 0.5)
    assert read_labels(tmp_path / "SA1.PHN") == ("phones", phones)
    assert read_alignment(tmp_path / "SA1.PHN") == read_alignment(tmp_path / "SA1.WRD") == words
    assert read_labels(tmp_path / "SA1.TXT") == ("sentence", (Span("Us, say.", 0, 0.5),))


def test_full_context_labels_of_cmu_arctic(corpora):
    _, spans = read_labels(corpora / "arctic/arctic_a0009_phone.lab")
    assert spans[0] == Span("hh", 0.13, 0.205) and [span.label for span in spans[1:5]] == ["iy", "t", "er", "n"]


@pytest.mark.parametrize(
    ("name", "content", "tier", "message"),
    [
        ("a.lab", "0.0 0.5 a", None, "HTK's unit of time is 100 ns"),
        ("a.txt", "0.000000\t0.500000\ta", None, "TIMIT's unit of time"),
        ("a.lab", "0 3050 h#\n3050 4559 sh", None, "last 0.456 ms in all"),
        ("a.lab", "", None, "no labelled intervals"),
        ("a.ctm", "0 10 a", None, "must end in .align"),
        ("a.TextGrid", textgrid(TIERS, True), "phone", "Did you mean 'phones'"),
        ("a.TextGrid", textgrid([("Mary", TIERS[0][1])] * 2, True), None, "could be 'Mary' or 'Mary 2'"),
        ("a.TextGrid", textgrid(TIERS, False)[:-4], None, "but the file ends"),
        ("a.TextGrid", textgrid(TIERS, True).replace("0.5", "0,5"), None, ":18: expected a time"),
        ("a.TextGrid", textgrid(TIERS, True).replace("size = 3", "size = 2", 1), None, "goes on after its last tier"),
        ("a.TextGrid", textgrid(TIERS, True).replace("TextGrid", "Pitch 1"), None, "not a TextGrid"),
    ],
)
def test_faults_of_htk_and_textgrid_files_are_named(tmp_path, name, content, tier, message):
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(DbnavError, match=message):
        read_labels(tmp_path / name, tier)
