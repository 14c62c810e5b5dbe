from pathlib import Path
from typing import Annotated

import typer

from dbnav.cli import _data as data
from dbnav.cli import _options as options
from dbnav.cli._data import check_number
from dbnav.cli._groups import Engine
from dbnav.cli._outputs import check_outputs, corpus_files, model_files, pipeline_files
from dbnav.cli._report import counted, print_json, say
from dbnav.errors import DbnavError


def align(
    model: options.ModelArgument,
    source: Annotated[Path, typer.Argument(metavar="MANIFEST|FILE", help="A manifest, or one recording with --text.")],
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for words.csv and a TextGrid per recording.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw one recording's sound, lips and words: a .svg, .png or .pdf file.")
    ] = None,
    number: options.SequenceNumber = 0,
    text: options.Text = None,
    video: options.Video = None,
    landmarks: options.Landmarks = None,
    constants: options.Constants = None,
    features: options.Features = None,
    silence: options.Silence = True,
    engine: Engine,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Find each word's times in each stream, and which stream leads.

    An untrained model is first trained on the manifest itself, from the transcripts alone.
    """
    from dbnav.recordings import alignment, feeding, prompting, training
    from dbnav.sequences import TABLE_SUFFIXES

    if text is None and source.suffix.lower() not in TABLE_SUFFIXES:
        raise DbnavError(f"{source}: give a manifest, or say what is spoken in this recording with --text")
    utterances, simulated = data.utterances([source], text, video, landmarks)
    pipelines = options.pairs("--features", features)
    loaded = prompting.load_for(model, utterances, options.constants(constants), silence)
    streams, settings = list(alignment.stream_positions(loaded)), engine.settings
    if plot:
        from dbnav.plots import figures, leads

        figures.check_name(plot)
        check_number(number, len(utterances), source)
    files = [plot]
    if output:
        files += [output / alignment.TABLE, *alignment.grid_paths(utterances, output)]
    check_outputs(files, [source], corpus_files(utterances), model_files(model), pipeline_files(*pipelines.values()))
    if loaded.front_end or text is not None:
        if features:
            raise DbnavError("--features cannot change the features that a model was trained on")
        fed = feeding.feed(loaded, feeding.front_end_of(loaded), utterances, engine.workers)
    else:
        say([f"Training '{loaded.name}' on {counted(len(utterances), 'recording')}."])
        loaded, fed = training.fit_recordings(loaded, utterances, pipelines, seed=seed, **settings)
    table = alignment.word_times(loaded, fed, **settings)
    if output:
        alignment.save(table, streams, fed, output)
    say(fed.notes)
    if plot:
        words, recording = table[table["utterance"] == number], utterances[number].recording
        figures.save_figure(leads.plot_leads(loaded, recording, words, simulated=simulated), plot)
    if as_json:
        print_json({"output": output and str(output), "simulated": simulated, "words": table.to_dict("records")})
        return
    if len(utterances) == 1 or not (output or plot):
        hidden = ["utterance", "speaker", "path"] if len(utterances) == 1 else ["utterance", "speaker"]
        print(table.drop(columns=hidden).to_string(index=False, float_format="{:.3f}".format))
    recordings = counted(len(utterances), "SIMULATED recording" if simulated else "recording")
    print(f"Aligned {counted(len(table), 'word')} of {recordings}.")
    if len(streams) > 1:
        first, second, lead_ms = *streams[:2], 1000 * table["lead_s"]
        shares = f"{first} leads at {(lead_ms > 0).mean():.0%} of word starts, {second} at {(lead_ms < 0).mean():.0%}"
        print(f"{shares}; median lead of {first}: {lead_ms.median():+.0f} ms.")
    if output:
        print(f"Wrote {output / alignment.TABLE} and the TextGrids beside it")
    if plot:
        print(f"Wrote {plot}")
