"""Gathering the evidence about one recording from those sources that it can supply."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbnav.corpora.manifest import Utterance
from dbnav.engine.options import Settings
from dbnav.errors import DbnavError
from dbnav.features import FrontEnd, Recording
from dbnav.recordings.prompting import check_transcripts, unknown_words
from dbnav.speakers.cues import Cues
from dbnav.speakers.fusion import Evidence
from dbnav.speakers.panel import WITH_TEXT, WITHOUT_TEXT, model_evidence
from dbnav.speakers.recogniser import Recogniser, is_robust


class Findings(NamedTuple):
    evidence: dict[str, Evidence]
    weights: dict[str, float]
    """Of the model's streams."""
    notes: list[str]


def examine(utterance: Utterance, cues: Cues, recognisers: Mapping[str, Recogniser], settings: Settings) -> Findings:
    """The notes say what was left out, and why. It is an error if nothing is left."""
    path = utterance.recording.path
    lacking = _lacking(cues.front_end, utterance.recording)
    reading = cues.read(utterance, [name for name in cues.cues if name not in lacking])
    evidence, notes = cues.evidence(reading), [*_left_out(lacking), *reading.notes]
    use = WITH_TEXT if utterance.words and WITH_TEXT in recognisers else WITHOUT_TEXT
    if utterance.words and use != WITH_TEXT:
        notes.append("These speakers were enrolled without transcripts, so the text is not used.")
    absent = [name for name in cues.cues if name not in evidence]
    is_narrow = any(cues.cues[name].wideband for name in absent) and any(map(cues.hears, evidence))
    if is_narrow:
        notes.append(f"{path}: the sound lacks the high frequencies, so only cues that do without them are used.")
    elif use in recognisers:
        found = _by_model(utterance, use, recognisers[use], bool(evidence), settings)
        if found.evidence:
            with_cues = evidence if is_robust(cues.training.protocol) else {}
            return found._replace(evidence=with_cues | found.evidence, notes=list(dict.fromkeys(notes + found.notes)))
        notes += found.notes
    elif not cues.cues:
        raise DbnavError(f"{path}: these speakers can be identified only with a transcript")
    if not evidence:
        raise DbnavError("\n".join([f"{path}: there is nothing to go by: no speech, and no face", *lacking.values()]))
    return Findings(evidence, {}, list(dict.fromkeys(notes)))


def _by_model(utterance: Utterance, use: str, recogniser: Recogniser, has_cues: bool, settings: Settings) -> Findings:
    """No evidence if the model cannot take the recording. That is an error unless cues can."""
    model, lacking = recogniser.shared, _lacking(recogniser.front_end, utterance.recording)
    reason = lacking.get(next(iter(recogniser.front_end.steps)))  # the first stream sets the clock
    if not has_cues:
        if reason:
            raise DbnavError(reason)
        check_transcripts(model, [utterance])
    elif use == WITH_TEXT and (unknown := unknown_words(model, utterance)):
        reason = f"{utterance.recording.path}: enrolment never heard '{unknown[0]}'."
    if reason:
        return Findings({}, {}, [f"{reason} The model '{model.name}' is left out."])
    front_end = recogniser.front_end.only(node for node in recogniser.front_end.steps if node not in lacking)
    fed = replace(recogniser, front_end=front_end).feed([utterance])
    if all(np.isnan(values).all() for values in fed.frames[0].values()):
        return Findings({}, {}, fed.notes)
    scores = recogniser.score(fed, **settings)
    weights = {name: float(own[0]) for name, own in scores.weights.items()}
    return Findings({use: model_evidence(scores, fed)[0]}, weights, [*_left_out(lacking), *fed.notes])


def _lacking(front_end: FrontEnd, recording: Recording) -> dict[str, str]:
    """For each stream that the recording cannot supply, the reason."""
    reasons = {node: reason for node, step in front_end.steps.items() if (reason := step.lacks(recording))}
    hearing = [node for node, step in front_end.steps.items() if "audio" in step.streams and node not in reasons]
    if hearing and front_end.lacks_speech(recording):
        reasons |= dict.fromkeys(hearing, f"{recording.path}: no speech was found in the sound.")
    return reasons


def _left_out(lacking: Mapping[str, str]) -> list[str]:
    return [f"{reason} What needs it is left out." for reason in dict.fromkeys(lacking.values())]
