import numpy as np
import pytest

import dbnav
from dbnav.sequences import read_sequences

CLEAN = "sequence,frame,rain,humidity\n1,0,wet,75.5\n1,1,dry,40\n2,0,dry,42\n"


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return read_sequences(tmp_path / "a.csv", dbnav.load("umbrella"))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "Total,,,157.5\n", "totals below line 4"),
        (CLEAN + "\n,Sum,,157.5\n,Average,,52.5\n", "totals below line 4"),
        (CLEAN.replace("humidity", "humidity,Remarks").replace("40", "40,windy"), "'Remarks' is left out"),
        ("sequence,frame,rain,humidity\n1.0,1.0,dry,40\n2.0,0.0,dry,42\n1.0,0.0,wet,75.5\n", ""),
    ],
)
def test_what_spreadsheets_add_changes_no_sequence(tmp_path, text, note):
    found = read(tmp_path, text)
    assert found.names == ["1", "2"]
    np.testing.assert_equal(
        found.frames, [{"rain": [1, 0], "humidity": [[75.5], [40]]}, {"rain": [0], "humidity": [[42]]}]
    )
    assert note in " ".join(found.notes)


def test_subtotals_are_refused(tmp_path):
    with pytest.raises(dbnav.DbnavError, match=r"a\.csv:4: 'a Total' is a spreadsheet's subtotal"):
        read(tmp_path, "sequence,humidity\na,1\na,2\na Total,3\nb,5\n")
