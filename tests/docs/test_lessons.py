"""Each lesson runs from top to bottom, shows its pictures, and gets the results that its text describes."""

import re
import runpy
import shutil

import nbformat
import pytest
from docs.pages import ROOT
from nbclient import NotebookClient

LESSONS = sorted(ROOT.glob("lessons/*.ipynb"))

# Lesson -> what its text says, in terms of its own variables.
CLAIMS = {
    "1": [
        "right['each frame alone'] < right['filter'] < right['smooth']",
        "np.allclose(np.sort(trained.parameters['loudness']['means'].ravel()), [30, 40], atol=0.5)",
        "np.allclose(by_hand, filtered, atol=1e-12)",
        "abs(fading[-1] - 1 / 3) < 1e-3",
        "sizes['BIC'].idxmin() == 2 and sizes['log-likelihood'].idxmax() > 2",
    ],
    "2": [
        "(plain.results['trials'] == 48).all()",
        "accuracy(plain)[:, 30][fused].min() > 85",
        "accuracy(plain)[:, 0][fused].max() < accuracy(plain)['video-only', 0] - 30",
        "weighted.loc[30].idxmax() > weighted.loc[0].idxmax()",
        "len(among_fused) == 9 and not among_fused['significant'].any()",
        "[len(nodes) for nodes in observed.values()] == [1, 2]",
        "protocols['robust'][0] > (protocols['paper'][0] + protocols['paper'][30]) / 2",
    ],
    "3": [
        "(leads_ms['chmm'] == 0).all()",
        "errors_ms.idxmax() == 'chmm'",
        "states['avcm'] - states['chmm'] == 10 and states['durational-avcm'] > 10 * states['avcm']",
    ],
    "4": [
        "cost['exact'][12] > 100 * cost['ff'][12]",
        "errors[6].max() < 1e-12 and errors.loc[1].is_monotonic_decreasing",
        "1e-4 < errors[1][20] < errors[1][1] and abs(errors[1][20] - errors[1][5]) < 1e-4",
        "by_pull[0] < 1e-12 < by_pull[0.05] < by_pull[0.3]",
        "not result.exact",
        "word_arcs['exact'] < word_arcs['ff']",
    ],
    "5": [
        "means['r']['other video'] > 0.3 and means['r_speech']['other video'] < 0.15 < means['r_speech']['video']",
        "abs(means['r']['speech flag'] - means['r']['video']) < 0.05",
        "abs(beliefs['each stream'] - 0.5).max() < 0.3 and right['synchrony'] > 0.85",
        "abs(independent['fitted frames'] - 0.49) < 0.03 and independent['new frames'] == 0",
        "drifting['fitted frames'] > 0.9",
        "losses[0.2] < losses[1]",
    ],
    "6": [
        "(found.results['trials'] == 48).all() and not found.tests['significant'].any()",
        "pairs == {'avcm': 32, 'lips-first': 31, 'sound-first': 31}",
    ],
    "7": [
        "np.allclose(by_hand, [first.mean[0], first.deviation[0]])",
        "clean['both, filtered'] < clean['camera, filtered'] < clean['microphone, filtered']",
        "clean['both, smoothed'] < clean['both, filtered']",
        "failing['plain filter'] > 2 * failing['microphone alone']",
        "failing['switching filter'] < failing['microphone alone']",
        "abs(failing['switching filter'] - failing['told of the failure']) < 0.15",
        "np.nanmax(abs(residuals)) > 10 and doubt[105:155].min() > 0.5 > doubt[:95].max()",
        "np.allclose(unsure[[150, 159]] ** 2 - unsure[149] ** 2, [0.5, 5])",
        "stuck_error > failing['microphone alone']",
    ],
    "8": [
        "results['frames right']['separate'] < results['frames right']['exact'] - 0.25",
        "results['mean error']['overlapping'] < 1e-3 and results['mean error']['separate'] > 0.25",
        "not model.filter(frames, **OVERLAPPING).exact",
    ],
    "9": [
        "arrows(found.model) == arrows(truth)",
        "arrows(truth) - arrows(learnt_from(15))",
    ],
}

SIGNS_OF_SLOW_WORK = ("Training ", "Matplotlib is building the font cache")

# Calls each slider's function at both its ends.
MOVE_SLIDERS = """
import ipywidgets
panels = {each for each in list(globals().values()) if isinstance(each, ipywidgets.interactive)}
assert panels
for panel in panels:
    for end in (0, -1):
        panel.f(**{slider.description: slider.options[end] for slider in panel.kwargs_widgets})
"""


@pytest.fixture(params=CLAIMS)
def number(request):
    return request.param


@pytest.fixture
def notebook(number):
    [path] = [each for each in LESSONS if each.name.startswith(number)]
    return nbformat.read(path, as_version=4)


def test_no_lesson_is_left_out():
    assert [each.name[0] for each in LESSONS] == list(CLAIMS)


def test_it_is_stored_without_outputs(notebook):
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_it_runs_and_its_claims_hold(number, notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shutil.copy(ROOT / "lessons" / "course.py", tmp_path)
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in CLAIMS[number]]
    notebook.cells.append(nbformat.v4.new_code_cell(MOVE_SLIDERS))
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}})
    client.comm_open_handlers.clear()  # The client then sends the widgets nothing, and their outputs stay in the cells.
    client.execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.evalue for output in outputs if output.output_type == "error"] == []
    complaints = [output.text.strip() for output in outputs if output.get("name") == "stderr"]
    assert [text for text in complaints if text and not text.startswith(SIGNS_OF_SLOW_WORK)] == []
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    asked = re.findall(r"(\S+): put your answer", printed)
    assert asked and re.findall(r"(\S+): right", printed) == asked
    figures = [output.data for output in outputs if output.get("data", {}).get("text/plain", "").startswith("<Figure")]
    assert figures and all("image/png" in figure for figure in figures)


@pytest.mark.parametrize(
    ("exercise", "answer", "verdict"),
    [
        ("1.2", 0.333, "right"),
        ("1.2", 0.5, "not yet"),
        ("1.2", [0.333, 0.667], "not yet"),
        ("1.2", "a third", "not yet"),
        ("1.2", None, "not yet"),
        ("3.3", True, "not yet"),
        ("4.3", " Exact", "right"),
        ("4.3", "ff", "not yet"),
    ],
)
def test_an_answer_is_checked(exercise, answer, verdict, capsys):
    runpy.run_path(ROOT / "lessons" / "course.py")["check"](exercise, answer)
    assert capsys.readouterr().out.startswith(f"{exercise}: {verdict}.")


def test_the_readme_s_own_lesson_runs(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "lessons")
    [cell] = re.findall(r"```python\n(.*?)```", (ROOT / "lessons/README.md").read_text("utf-8"), re.DOTALL)
    exec(cell.replace("%matplotlib inline", ""), names := {})
    assert "10.1: right." in capsys.readouterr().out
    assert "posteriors" in names["show"](0.99).get_suptitle()


def test_a_lecturer_can_add_an_exercise_and_a_slider(capsys):
    course = runpy.run_path(ROOT / "lessons" / "course.py")
    course["ANSWERS"]["10.1"] = course["Answer"]("AVCM", "Name a model.")
    course["check"]("10.1", "AVCM")
    assert capsys.readouterr().out == "10.1: right.\n"
    panel = course["sliders"](lambda size, weight=2: None, size=[3, 4], weight=[1, 2])
    assert [slider.value for slider in panel.kwargs_widgets] == [3, 2]
