import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._groups import Engine, Reading
from dbnav.cli._outputs import check_outputs, check_trained_name, corpus_files, model_files, pipeline_files
from dbnav.cli._report import counted, print_json, say
from dbnav.errors import DbnavError

if TYPE_CHECKING:
    from dbnav.model import Model
    from dbnav.sequences import Sequences

ENDINGS = {
    "converged": "converged",
    "max_iter": "reached the limit of steps (--max-iter) before converging",
    "decreased": "stopped when the objective fell",
}


def fit(
    model: options.ModelArgument,
    files: data.Data,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", help="The trained model, such as trained.dbn.")],
    max_iter: Annotated[int | None, typer.Option(min=0, help="EM steps.  [default: 500; 10 on recordings]")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Stop at this gain, in nats a frame.  [default: 1e-6; 1e-3 on recordings]")
    ] = None,
    restarts: Annotated[int, typer.Option(min=1, help="Search and train this many times, and keep the best.")] = 1,
    reading: Reading,
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Train a model by EM."""
    from dbnav.learning.diagnosis import TrainingWarning
    from dbnav.model import load

    overrides, pipelines = options.constants(constants), options.pairs("--features", features)
    check_outputs([output], files, model_files(model), pipeline_files(*pipelines.values()))
    check_trained_name(output)
    loaded = load(model, overrides)
    limits = {"max_iter": max_iter, "tolerance": tolerance, "restarts": restarts, "seed": seed}
    settings: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
    settings |= engine.settings
    if data.are_recordings(loaded, files):
        from dbnav.recordings.prompting import load_for
        from dbnav.recordings.training import fit_recordings
        from dbnav.recordings.word_loops import fit_word_loop

        utterances, _ = data.utterances(files, data.transcript(loaded, reading))
        check_outputs([output], corpus_files(utterances))
        if loaded.graph.roles.teacher and not loaded.ready:
            trained, fed = fit_word_loop(model, overrides, utterances, pipelines, silence, **settings)
        else:
            start = load_for(model, utterances, overrides, silence)
            trained, fed = fit_recordings(start, utterances, pipelines, **settings)
        found = data.from_recordings(fed)
    elif pipelines:
        raise DbnavError(f"--features is for recordings, and {files[0]} holds sequences")
    else:
        found = data.read(loaded, files, reading)
        with found.naming_places(), warnings.catch_warnings(action="ignore", category=TrainingWarning):
            trained = loaded.fit(found.frames, found.inputs, weights=found.weights, **settings)
        say(trained.history.notes)  # They include the warnings.
    trained.save(output)
    scores = trained.score(found.frames, found.inputs, **engine.settings)
    log_likelihood = sum(weight * float(score) for weight, score in zip(found.weights, scores, strict=True) if weight)
    _report(trained, found, log_likelihood, output, as_json)


def _report(trained: "Model", found: "Sequences", log_likelihood: float, output: Path, as_json: bool) -> None:
    history, frames = trained.history, sum(found.lengths)
    steps = len(history.objective) - 1
    say(_never_reached(name, rows) for name, rows in history.unvisited.items())
    if as_json:
        print_json(
            {
                "output": str(output),
                "log_likelihood": log_likelihood,
                "exact": history.exact,
                "sequences": len(found.frames),
                "frames": frames,
                "free_parameters": trained.free_parameters,
                "steps": steps,
                "stopped": history.stopped,
                "objective": history.objective,
                "restarts": history.restarts,
                "notes": history.notes,
            }
        )
        return
    size = f"{counted(len(found.frames), 'sequence')}, {counted(frames, 'frame')}"
    print(f"Trained {trained.name} on {size}. EM took {counted(steps, 'step')} and {ENDINGS[history.stopped or '']}.")
    title = "Log-likelihood" if set(found.weights) == {1} else "Weighted log-likelihood"
    print(f"{title}: {log_likelihood:.6f} ({'exact' if history.exact else 'approximate'})")
    print(f"Wrote {output}")


def _never_reached(name: str, rows: tuple[str, ...]) -> str:
    note = f"'{name}' keeps its starting numbers where the data never reach it"
    if not any(rows):  # it has no parents
        return note
    return f"{note}: {'; '.join(rows[:3])}" + ("; ..." if len(rows) > 3 else "")
