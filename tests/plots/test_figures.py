import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.text import Text

import dbnav
from dbnav.cli import main
from dbnav.corpora.manifest import read_manifest
from dbnav.corpora.simulator import simulate
from dbnav.plots import drawing
from dbnav.plots.figures import save_figure
from dbnav.plots.lattice import lattice_of, plot_lattice
from dbnav.plots.leads import plot_leads
from dbnav.plots.learning import plot_learning
from dbnav.plots.posteriors import plot_factored, plot_posteriors
from dbnav.recordings.alignment import word_times
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import fit_recordings

UMBRELLA, DAYS = dbnav.load("umbrella"), {"umbrella": [1, 1, 0, None, 1]}


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    manifest = simulate(folder, speakers=1, sentences=4, repetitions=2)
    said = read_manifest(manifest).utterances
    model, fed = fit_recordings(load_for("durational-avcm", said, {"mixtures": 1}), said, {}, max_iter=2, workers=1)
    model.save(folder / "model.dbn")
    return model, fed, folder / "model.dbn", manifest


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, capsys.readouterr().err


def texts_in(svg):
    return {"".join(each.itertext()) for each in ElementTree.parse(svg).iterfind(".//{*}text")}


def test_results_convert_to_pandas():
    smoothed, path = UMBRELLA.smooth(DAYS), UMBRELLA.viterbi(DAYS)
    table = smoothed.to_pandas()
    assert list(table["rain"]) == ["dry", "wet"] and table.index.name == "frame"
    for name in smoothed:
        np.testing.assert_array_equal(table[name], smoothed[name])
    assert list(smoothed.to_pandas("wet_days")) == [("wet_days", days) for days in range(4)]
    assert path.to_pandas().to_dict("list") == {name: path[name].tolist() for name in path}
    places = dbnav.load("word-lengths").smooth({"observation": [0, 3, 6]}, {"sentence": "oh two"})
    assert places.to_pandas("word_pos")["word_pos", 1].tolist() == pytest.approx([0, 1, 1])
    with pytest.raises(dbnav.DbnavError, match="Did you mean 'rain'"):
        smoothed.to_pandas("rian")


def test_posteriors_draw_the_models_numbers():
    seen, rain, days = plot_posteriors(UMBRELLA, DAYS).axes[:3]
    smoothed, path = UMBRELLA.smooth(DAYS), UMBRELLA.viterbi(DAYS)
    np.testing.assert_array_equal(seen.lines[0].get_ydata(), [1, 1, 0, np.nan, 1])
    np.testing.assert_allclose(rain.lines[0].get_ydata(), smoothed["rain"][:, 1])
    np.testing.assert_allclose(rain.lines[1].get_ydata(), UMBRELLA.filter(DAYS)["rain"][:, 1])
    np.testing.assert_allclose(days.images[0].get_array(), smoothed["wet_days"].T)
    np.testing.assert_array_equal(days.lines[0].get_ydata(), path["wet_days"])
    runs = rain.collections[-1].get_segments()
    assert ["wet" if y > 1 else "dry" for (a, y), (b, _) in runs for _ in range(round(b - a))] == list(path["rain"])


def test_exact_is_left_and_factored_is_beside_it():
    model, frames = dbnav.load("coupled-chains"), {"chain0.y": [1, 0, 1, 1], "chain1.y": [0, 1, 1, 0]}
    left, middle, right = plot_factored(model, frames, nodes="chain1.x", sweeps=2).axes
    exact, factored = (model.smooth(frames, inference=how, sweeps=2)["chain1.x"][:, 1] for how in ("exact", "ff"))
    np.testing.assert_allclose(left.lines[0].get_ydata(), exact)
    np.testing.assert_allclose(middle.lines[0].get_ydata(), factored)
    assert right.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(abs(exact - factored).max())
    assert abs(exact - factored).max() > 1e-3


RULES = {
    "chmm": lambda lead, a, v: lead == 0,
    "avcm": lambda lead, a, v: (lead, a, v) in ((0, a, v), (1, 0, 2), (-1, 4, 0)),
    "durational-avcm": lambda lead, a, v: abs(lead) <= 1,
    "decision-fusion": lambda lead, a, v: True,
}


@pytest.mark.parametrize("name", RULES)
def test_the_lattice_is_what_each_models_rules_allow(name):
    found = lattice_of(dbnav.load(name), {"sentence": "one two three four"})
    across, up = (list(itertools.product(range(4), range(states))) for states in (5, 3))
    assert found.states == (across, up)
    assert found.allowed.tolist() == [[RULES[name](i - j, a, v) for j, v in up] for i, a in across]


def test_a_learnt_limit_narrows_the_lattice_and_the_path_stays_inside(spoken):
    model, fed, *_ = spoken
    inputs, limits = fed.inputs[0], model.parameters["max_advance"]["values"]
    found, words = lattice_of(model, inputs), [model.states("audio.word").index(word) for word in inputs["sentence"]]
    for (row, (i, a)), (column, (j, v)) in itertools.product(*map(enumerate, found.states)):
        # The leader can move one state for each frame of its limit.
        ahead = abs(i - j) == 1 and (a if i > j else v) <= limits[i - j + 1, words[i], words[j]]
        assert found.allowed[row, column] == (i == j or ahead)
    assert found.frontier_states < model.plan(inputs).sizes[0]
    path = model.viterbi(fed.frames[0], inputs)
    x, y = plot_lattice(model, inputs, paths=path).axes[0].lines[-1].get_data()
    np.testing.assert_array_equal(x, 5 * path["audio.word_pos"] + path["audio.state_pos"])
    np.testing.assert_array_equal(y, 3 * path["video.word_pos"] + path["video.state_pos"])
    assert found.allowed[x, y].all()


def test_dead_ends_are_not_allowed():
    def chain(table):
        return {"states": 3, "initial": {"equals": 0}, "table": table}

    a = chain([[0.4, 0.3, 0.3], [0, 1, 0], [0, 0, 1]]) | {"parents": ["prev(a)"]}
    b = chain([[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]]) | {"parents": ["prev(b)"]}
    found = lattice_of(dbnav.load({"nodes": {"a": a, "b": b}, "until": "a == 2 and b == 1"}), sides=["a", "b"])
    assert found.states == ([(0,), (2,)], [(0,), (1,)])


def test_word_boundaries_and_leads_are_where_the_alignment_has_them(spoken):
    model, fed, *_ = spoken
    words = word_times(model, fed.take([0]))
    sound, tiers, lips = plot_leads(model, fed.utterances[0].recording, words).axes
    assert [line.get_xdata()[0] for line in sound.lines][:-1] == list(words["audio_start_s"])
    assert [line.get_xdata()[0] for line in lips.lines[3:]][:-1] == list(words["video_start_s"])
    marked = [text.get_text() for text in tiers.texts if text.get_text().isdigit()]
    assert marked[:-1] == [f"{1000 * abs(lead):.0f}" for lead in words["lead_s"]]


def test_learning_curves_draw_the_history():
    trained = UMBRELLA.fit(UMBRELLA.sample(80, seed=0) | {"rain": None, "wet_days": None}, max_iter=4)
    values, gains = plot_learning(trained).axes
    np.testing.assert_array_equal(values.lines[0].get_ydata(), trained.history.objective)
    np.testing.assert_allclose(gains.lines[0].get_ydata(), np.diff(trained.history.objective))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_come_out_as_typed(tmp_path):
    name, states = r"_$\nope$ <b> & Ω", [r"$\nope$", "<&>", "дождь 雨"]
    nodes = {}
    for node in ("α", "β"):  # noqa: RUF001
        nodes[node] = {"states": states, "parents": [f"prev({node})"], "table": "learn"}
        nodes[f"{node}_seen"] = {"observed": True, "parents": [node], "gaussian": "learn"}
    frames = {node: np.arange(9.0) % 3 for node in nodes if node.endswith("seen")}
    model = dbnav.load({"name": name, "nodes": nodes}).fit(frames, max_iter=2)
    figures = [plot_posteriors(model, frames), plot_factored(model, frames), plot_lattice(model), plot_learning(model)]
    for number, figure in enumerate(figures):
        save_figure(figure, tmp_path / "figure.svg")
        found = texts_in(tmp_path / "figure.svg")
        assert any(name in text for text in found)
        assert number == 3 or found >= set(states)
        assert not any("SIMULATED" in text.get_text() for text in figure.findobj(Text))


def test_a_character_that_no_font_has_is_announced(tmp_path):
    figure = plot_lattice(dbnav.load({"extends": "chmm", "name": "\U0010fffd"}))
    with pytest.warns(UserWarning, match="write SVG"):
        save_figure(figure, tmp_path / "figure.png")


def test_commands_say_when_the_data_are_simulated(capsys, tmp_path, spoken):
    *_, model, manifest = spoken
    output = tmp_path / "figure.svg"
    for arguments, simulated in [
        (["plot", "posteriors", "umbrella", "-o"], True),
        (["plot", "posteriors", "umbrella", "--observe", "umbrella=1", "-o"], False),
        (["plot", "factored", model, manifest, "--node", "word_advance", "-o"], True),
        (["plot", "lattice", model, manifest, "--sequence", 1, "-o"], True),
        (["plot", "lattice", "chmm", "--with", "durational-avcm", "--set", "lead_limit=1", "-o"], False),
        (["plot", "learning", model, "--simulated", "-o"], True),
        (["align", model, manifest, "--sequence", 2, "--plot"], True),
    ]:
        assert run(capsys, *arguments, output)[0] == 0
        assert any("SIMULATED" in text for text in texts_in(output)) == simulated
    assert texts_in(output) >= set(read_manifest(manifest).utterances[2].words)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("posteriors chmm", "no numbers yet"),
        ("posteriors umbrella --node rian", "Did you mean 'rain'"),
        ("posteriors umbrella --with chmm", "no use for --with"),
        ("posteriors umbrella -n 1000000000", "at most"),
        ("posteriors input-output-hmm", "cannot sample temperature"),
        ("factored coupled-chains --set N=40", "too large for exact"),
        ("lattice audio-only", "two streams"),
        ("lattice factorial --side fridge --side heatr", "Did you mean 'heater'"),
        ("lattice chmm --with avcm --set lead_limit=1", "lead_limit"),
        ("learning umbrella", "never trained"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(capsys, tmp_path, arguments, message):
    code, error = run(capsys, "plot", *arguments.split(), "-o", tmp_path / "figure.png")
    assert code == 2 and message in error and not list(tmp_path.iterdir())


def test_align_refuses_a_bad_plot_before_it_works(capsys, tmp_path, spoken):
    *_, model, manifest = spoken
    assert "must end in" in run(capsys, "align", model, manifest, "--plot", tmp_path / "figure.txt")[1]
    assert "7 is the last" in run(capsys, "align", model, manifest, "--plot", tmp_path / "f.png", "--sequence", 8)[1]


@pytest.mark.parametrize(
    "plot", [drawing.draw, plot_lattice, plot_learning, lambda name: plot_posteriors(name, {"umbrella": [1]})]
)
def test_a_model_s_name_is_refused(plot):
    with pytest.raises(dbnav.DbnavError, match=r"not a str: make one with dbnav\.load"):
        plot("umbrella")
