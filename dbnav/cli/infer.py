import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _answers as answers
from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, model_files
from dbnav.cli._report import counted, listed, plain_warnings, print_json, say
from dbnav.errors import DbnavError, suggestion

if TYPE_CHECKING:
    import numpy as np

    from dbnav.engine.options import Settings
    from dbnav.model import Model
    from dbnav.sequences import Sequences

SHOWN_SEQUENCES = 20
ACCURACY = {
    "error_nats": "Estimated error of a sequence's log-likelihood: {:.2g} nats",
    "error": "Estimated error of the marginals and paths: {:.2g}",
    "dropped": "Probability dropped in an average frame: {:.2g}",
}


def infer(
    model: options.ModelArgument,
    files: data.Data,
    *,
    smoothed: Annotated[
        Path | None, typer.Option("--smoothed", "--output", "-o", help="Write p(node | all frames): .csv or .npz.")
    ] = None,
    filtered: Annotated[Path | None, typer.Option(help="Write p(node | frames so far).")] = None,
    viterbi: Annotated[Path | None, typer.Option(help="Write the most likely path.")] = None,
    paths: Annotated[
        int | None, typer.Option(min=1, help="Find this many best paths, and write them all to --viterbi.")
    ] = None,
    node: Annotated[
        list[str] | None, typer.Option(help="A node to write; repeatable.  [default: the hidden ones]")
    ] = None,
    reading: Reading,
    constants: options.Constants = None,
    engine: Engine,
    as_json: options.Json = False,
) -> None:
    """Score data under a model, and infer its hidden nodes."""
    from dbnav.engine.results import ApproximationWarning
    from dbnav.model import load
    from dbnav.sequences import is_npz

    loaded, settings = load(model, options.constants(constants)), engine.settings
    data.require_numbers(loaded)
    asked = {"smoothed": smoothed, "filtered": filtered, "viterbi": viterbi}
    outputs = {kind: path for kind, path in asked.items() if path}
    for path in outputs.values():
        is_npz(path)  # or it refuses the suffix
    check_outputs(outputs.values(), files, model_files(model))
    nodes = _nodes(loaded, node) if outputs or node else []
    found, times = data.load(loaded, files, reading, outputs.values(), engine.workers)

    with plain_warnings() as caught, found.naming_places():
        scores = loaded.score(found.frames, found.inputs, **settings).tolist()
        approximations = [each for each in caught.values() if isinstance(each, ApproximationWarning)]
        exact = _are_scores_exact(loaded, found, settings, bool(approximations))
        results: dict[str, Any] = {}
        if smoothed:
            results["smoothed"] = loaded.smooth(found.frames, found.inputs, nodes=nodes, **settings)
        if filtered:
            results["filtered"] = loaded.filter(found.frames, found.inputs, nodes=nodes, **settings)
        recognises = bool(loaded.graph.roles.word_start) and -math.inf not in scores
        ranked: list[list[Any]] = []  # each sequence's best paths
        if paths:
            ranked = loaded.best_paths(found.frames, paths, found.inputs, **settings)
        elif viterbi or recognises:
            ranked = [[best] for best in loaded.viterbi(found.frames, found.inputs, **settings)]
        results["viterbi"] = [path for own in ranked for path in own]
        tables = {
            kind: [answers.columns({name: each[name] for name in nodes}) for each in results[kind]] for kind in outputs
        }
    for kind, path in outputs.items():
        if kind == "viterbi" and paths:
            places = [(number, rank) for number, own in enumerate(ranked) for rank in range(1, len(own) + 1)]
            names = [f"{found.names[number]}#{rank}" for number, rank in places]
            _write(path, loaded, tables[kind], names, times and [times[number] for number, _ in places])
        else:
            _write(path, loaded, tables[kind], found.names, times)

    rows = [
        {"name": name, "frames": frames, "log_likelihood": score}
        for name, frames, score in zip(found.names, found.lengths, scores, strict=True)
    ]
    for row, own in zip(rows, ranked, strict=False):
        described = [_described(loaded, path, recognises) for path in own]
        if paths:
            row["paths"] = described
        if recognises:
            row["words"] = described[0]["words"]
    every_result = [each for result in results.values() for each in result]
    exact = exact and all(each.exact for each in every_result)
    accuracy = {
        "error_nats": _largest(each.nats for each in approximations),
        "error": _largest(each.error for each in every_result),
        "dropped": _largest(each.dropped for each in every_result),
    }
    _report(rows, exact, {} if exact else accuracy, outputs, as_json)


def _are_scores_exact(model: "Model", found: "Sequences", settings: "Settings", has_warned: bool) -> bool:
    """A score is a bare number. `auto` warns when it approximates, but an engine that was named does not."""
    if settings["inference"] == "collapsing":
        return all(each.exact for each in model.filter(found.frames, found.inputs, nodes=[], **settings))
    if settings["inference"] == "ff":
        return all(model.plan(own, **settings).exact for own in found.inputs)
    return not (has_warned or settings.get("beam") or settings["inference"] == "sparse")


def _described(model: "Model", path: Any, with_words: bool) -> dict[str, Any]:
    from dbnav.recordings.word_loops import recognised

    described = {"log_probability": path.log_probability}
    if with_words:
        described["words"] = " ".join(recognised(model, path))
    return described


def _largest(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _nodes(model: "Model", asked: list[str] | None) -> list[str]:
    """The nodes to write: those that were asked for, or else the hidden ones."""
    known = [name for name, node in model.graph.nodes.items() if node.states or model.graph.is_gaussian(name)]
    if unknown := set(asked or ()) - set(known):
        name = min(unknown)
        raise DbnavError(f"model '{model.name}' has no discrete or Gaussian node '{name}'. {suggestion(name, known)}")
    if not (nodes := asked or list(model.graph.hidden)):
        raise DbnavError(f"model '{model.name}' has no hidden nodes. Name the nodes to write with --node.")
    return nodes


def _write(
    path: Path, model: "Model", tables: list[dict[str, "np.ndarray"]], names: Sequence[str], times: Sequence[Any] | None
) -> None:
    import numpy as np

    from dbnav.sequences import write_sequences

    states: dict[str, Sequence[Any]] = {}
    discrete = {name for name, node in model.graph.nodes.items() if node.states}
    for name in (name for name, array in tables[0].items() if array.ndim == 2 and name in discrete):
        if model.graph.states(name).length_of:  # A shorter sentence never reaches the later places.
            states[name] = range(widest := max(table[name].shape[1] for table in tables))
            for table in tables:
                table[name] = np.pad(table[name], [(0, 0), (0, widest - table[name].shape[1])])
        else:
            states[name] = model.states(name)
    if times is not None:
        tables = [{"time_s": own, **table} for own, table in zip(times, tables, strict=True)]
    write_sequences(path, tables, names=names, states=states)


def _report(
    rows: list[dict[str, Any]],
    exact: bool,
    accuracy: Mapping[str, float | None],
    outputs: Mapping[str, Path],
    as_json: bool,
) -> None:
    total, frames = sum(row["log_likelihood"] for row in rows), sum(row["frames"] for row in rows)
    if impossible := [row["name"] for row in rows if row["log_likelihood"] == -math.inf]:
        say([f"Impossible under the model: {listed(impossible)}. With --smoothed, the error names the frame."])
    if as_json:
        written = {kind: str(path) for kind, path in outputs.items()}
        print_json(
            {"log_likelihood": total, "exact": exact, **accuracy, "frames": frames, "sequences": rows, **written}
        )
        return
    size = f"{counted(len(rows), 'sequence')}, {counted(frames, 'frame')}"
    print(f"Log-likelihood: {total:.6f} ({'exact' if exact else 'approximate'}; {size})")
    for key, value in accuracy.items():
        if value is not None:
            print(ACCURACY[key].format(value))
    shown = rows[:SHOWN_SEQUENCES] if len(rows) > 1 else []
    if "words" in rows[0] or "paths" in rows[0]:
        shown = rows
    for row in shown:
        print(f"  {row['name']}: {row['log_likelihood']:.6f}  {row.get('words', '')}".rstrip())
        for rank, described in enumerate(row.get("paths", ()), 1):
            print(f"    path {rank}: {described['log_probability']:.6f}  {described.get('words', '')}".rstrip())
    if 0 < len(shown) < len(rows):
        print(f"  ... --json lists all {len(rows):,}")
    for path in outputs.values():
        print(f"Wrote {path}")
