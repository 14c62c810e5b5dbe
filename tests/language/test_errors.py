"""Mistakes in model files: each message gives the file, the line, the node and the cause."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbnav
from dbnav import DbnavError
from dbnav.language.documents import built_in_models

GOOD = """\
nodes:
  rain:
    states: [dry, wet]
    parents: [prev(rain)]
    initial: {table: [0.5, 0.5]}
    table:
      - [0.7, 0.3]
      - [0.4, 0.6]
  coat:
    states: 3
    observed: true
    parents: [rain]
    table: [[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]
  days:
    states: 4
    initial: {equals: 0}
    equals: min(prev(days) + 1, 3) if rain == 'wet' else 0
"""

MISTAKES = [
    ("[0.4, 0.6]", "[0.3, 0.6]", r"m.yaml:8:9: node 'rain': the row for prev\(rain\) = wet sums to 0.9, not 1"),
    ("[0.7, 0.3]\n      - [0.4, 0.6]", "[0.7, 0.4]\n      - [0.3, 0.6]", r":7:.*= dry sums to 1.1.*transposed"),
    ("[[0.8, 0.1, 0.1], [0.1, 0.2, 0.7]]", "[[0.8, 0.1], [0.1, 0.2], [0.1, 0.7]]", r":13:.*'coat'.*\(3, 2\).*rain \(2\).*transposed.*sums to 0.9"),
    ("[0.4, 0.6]", "[-0.4, 1.4]", r":8:.*negative"),
    ("[0.4, 0.6]", "[0.4, 0.3, 0.3]", r"node 'rain': the lists are not numbers in rows of one length"),
    ("[0.4, 0.6]", "[0.4, .nan]", r":8:15: node 'rain'"),
    ("  days:", "  rain:", r":14:3: 'rain' is declared twice, on line 2 and on line 14"),
    ("observed:", "obsrved:", r":11:5: node 'coat': unknown key 'obsrved'.*Did you mean 'observed'\?"),
    ("nodes:", "Nodes:", r":1:1: unknown key 'Nodes'.*Did you mean 'nodes'\?"),
    ("parents: [rain]", "parents: [rian]", r":12:15: node 'coat': unknown parent 'rian'\n +12 \|.*\n +\| {15}\^{4}\nDid you mean 'rain'\?"),
    ("[prev(rain)]", "[days]", r"cycle within a frame: (rain -> days -> rain|days -> rain -> days)"),
    ("'wet' else", "'wett' else", r":17:.*node 'days': unknown state 'wett'.*Did you mean 'wet'"),
    ("min(prev(days) + 1, 3)", "prev(days) + 1", r":17:.*node 'days'.* gives 4, .*0\.\.3.*rain = wet, prev\(days\) = 3"),
    ("min(prev(days) + 1, 3)", "1 // prev(days)", r":17:.*division by zero.*prev\(days\) = 0"),
    ("min(prev", "mni(prev", r"unknown function 'mni'.*Did you mean 'min'"),
    ("min(prev(days) + 1, 3)", "__import__('os').getcwd()", r":17:.*not part of the expression language"),
    ("{equals: 0}", "{equals: min(0, 3)}", r":16:.*quote this expression"),
    ("{equals: 0}", "{equals: sentence[0]}", r":16:.*quote this expression"),
    ("    initial: {equals: 0}\n", "", r":14:3: node 'days': it depends on prev\(days\), so its first frame needs an `initial`"),
    ("{equals: 0}", "{equals: prev(days)}", r":16:.*no earlier frame"),
    ("    states: 3\n", "", r"node 'coat': `table` needs a node with `states`"),
    ("    states: 4\n", "", r"node 'days'.*a hidden continuous node must state"),
    ("[dry, wet]", "[dry, dry]", r":3:.*each state once"),
    ("states: 4", "states: 4000000000", r":15:.*whole number from 1 to 1,000,000"),
    ("    observed: true", "\tobserved: true", r":11:.*spaces, not tabs"),
    ("states: 4", "states: !!python/object/apply:os.getcwd []", r":15:.*tags"),
    ("nodes:", "format: 2\nnodes:", r":1:.*reads format 1"),
    ("nodes:", "extends: umbrela\nnodes:", r":1:.*Did you mean 'umbrella'"),
    ("nodes:", "until: prev(days) == 3\nnodes:", r":1:.*same frame"),
    ("nodes:", "streams: {cot: mfcc}\nnodes:", r":1:.*Did you mean 'coat'"),
    ("    states: 4\n", "    states: 4\n    weight: 2\n", r"node 'days': only an observed node"),
    ("    states: 4\n", "    states: 4\n    table: learn\n", r"node 'days': it has both `table` and `equals`"),
    ("states: 4", "states: " + "[" * 100 + "]" * 100, "nested more than 64"),
    ("{equals: 0}", "{cases: [null]}", r":16:.*no rule for its value"),
    ("else 0", "else " + "-" * 500 + "0", r":17:.*cannot read the expression"),
]  # fmt: skip


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=[str(n) for n in range(len(MISTAKES))])
def test_a_mistake_is_located_and_explained(tmp_path, old, new, message):
    assert old in GOOD
    (tmp_path / "m.yaml").write_text(GOOD.replace(old, new))
    with pytest.raises(DbnavError, match=re.compile(message, re.DOTALL)):
        dbnav.load(tmp_path / "m.yaml")


def test_a_loop_of_extends_is_shown_as_a_cycle(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    with pytest.raises(DbnavError, match=r"b.yaml:1:10: `extends` makes a cycle: a.yaml -> b.yaml -> a.yaml"):
        dbnav.load(tmp_path / "a.yaml")


def test_a_mistake_in_a_plate_names_the_instance_and_the_file_that_has_it(tmp_path):
    text = "extends: avcm\nplates:\n  stream:\n    nodes:\n      leading: {equals: audoi.word_pos}\n"
    (tmp_path / "lips.yaml").write_text(text)
    with pytest.raises(DbnavError, match=r"(?s)lips.yaml:5:25: node 'audio.leading'.*Did you mean 'audio.word_pos'"):
        dbnav.load(tmp_path / "lips.yaml")


def test_files_that_are_not_models(tmp_path):
    for content, message in (
        (b"", "no `nodes`"),
        (b"just words", "key: value"),
        (b"name: caf\x81", "Save it as UTF-8"),
    ):
        (tmp_path / "m.yaml").write_bytes(content)
        with pytest.raises(DbnavError, match=message):
            dbnav.load(tmp_path / "m.yaml")
    with pytest.raises(DbnavError, match="Did you mean 'avcm'"):
        dbnav.load("avmc")
    with pytest.raises(DbnavError, match="Did you mean 'mixtures'"):
        dbnav.load("avcm", {"mixture": 2})


TOKENS = re.compile(r"(\W)")
SCRAPS = [
    "",
    "0",
    "-1",
    "1e400",
    "2.5",
    "[]",
    "{}",
    "null",
    "learn",
    "true",
    "x",
    "prev(",
    ")",
    ",",
    ":",
    "\n",
    "[[",
    "'",
    "9**9**9",
]


@settings(max_examples=400)
@given(st.sampled_from(sorted(built_in_models())), st.randoms(use_true_random=True))
def test_a_damaged_model_file_loads_or_gives_a_dbnav_error(tmp_path_factory, name, random):
    parts = TOKENS.split(re.sub(r"#.*", "", built_in_models()[name].read_text()))
    words = [n for n, part in enumerate(parts) if part.strip()]
    for _ in range(random.randint(1, 2)):
        parts[random.choice(words)] = random.choice([random.choice(SCRAPS), parts[random.choice(words)]])
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text("".join(parts))
    try:
        assert dbnav.load(path).graph.nodes
    except DbnavError as error:
        assert ".yaml" in str(error)


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        *(
            (f"parents: [{parent}]", "is prev(")
            for parent in ("x[t-1]", "x(t-1)", "x_prev", "previous(x)", "prev(x, 2)")
        ),
        ("distribution: poisson", "as in `gaussian: learn`"),
        ("normal: learn", "is called `gaussian`"),
        ("initial: [0.5, 0.5]", "`initial: {table: [0.5, 0.5]}`"),
    ],
)
def test_the_habits_of_other_libraries_get_a_hint(tmp_path, written, hint):
    (tmp_path / "m.yaml").write_text(f"nodes:\n  x:\n    states: 2\n    table: learn\n    {written}\n")
    with pytest.raises(DbnavError) as raised:
        dbnav.load(tmp_path / "m.yaml")
    assert hint in str(raised.value)
