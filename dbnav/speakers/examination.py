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
    """What each source says about one recording, by the source's name."""

    evidence: dict[str, Evidence]
    weights: dict[str, float]
    """Of the model's streams."""
    notes: list[str]


def examine(utterance: Utterance, cues: Cues, recognisers: Mapping[str, Recogniser], settings: Settings) -> Findings:
    """The notes say what was left out, and why. It is an error if nothing is left."""
    path = utterance.recording.path
    lacks_bass = cues.lacks_bass(utterance.recording)
    lacking = _lacking(cues.front_end, utterance.recording, lacks_bass)
    reading = cues.read(utterance, [name for name in cues.cues if name not in lacking])
    used = {name: reading.frames[name] for name in cues.in_use(reading.frames)}
    evidence, notes = cues.evidence(reading._replace(frames=used)), [*_left_out(lacking), *reading.notes]
    use = WITH_TEXT if utterance.words and WITH_TEXT in recognisers else WITHOUT_TEXT
    if utterance.words and use != WITH_TEXT:
        notes.append("These speakers were enrolled without transcripts, so the text is not used.")
    absent = [name for name in cues.cues if name not in evidence]
    is_narrow = any(cues.cues[name].wideband for name in absent) and any(map(cues.hears, evidence))
    if is_narrow:
        notes.append(f"{path}: the sound lacks the high frequencies, so only cues that do without them are used.")
    elif use in recognisers:
        unfed = _lacking(recognisers[use].front_end, utterance.recording, lacks_bass)
        found = _by_model(utterance, use, recognisers[use], unfed, bool(evidence), settings)
        if found.evidence:
            with_cues = evidence if is_robust(cues.training.protocol) else {}
            return found._replace(evidence=with_cues | found.evidence, notes=list(dict.fromkeys(notes + found.notes)))
        notes += found.notes
    elif not cues.cues:
        raise DbnavError(f"{path}: these speakers can be identified only with a transcript")
    if not evidence:
        summary = f"{path}: there is nothing to go by: no {'usable ' if lacks_bass else ''}speech, and no face"
        raise DbnavError("\n".join([summary, *dict.fromkeys(lacking.values())]))
    return Findings(evidence, {}, list(dict.fromkeys(notes)))


def _by_model(
    utterance: Utterance,
    use: str,
    recogniser: Recogniser,
    lacking: Mapping[str, str],
    has_cues: bool,
    settings: Settings,
) -> Findings:
    """No evidence if the model cannot take the recording. That is an error unless cues can."""
    model = recogniser.shared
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


def _lacking(front_end: FrontEnd, recording: Recording, lacks_bass: bool) -> dict[str, str]:
    """For each stream that the recording cannot supply, the reason."""
    reasons = {node: reason for node, step in front_end.steps.items() if (reason := step.lacks(recording))}
    hearing = [node for node, step in front_end.steps.items() if "audio" in step.streams and node not in reasons]
    if lacks_bass:
        reason = (
            f"{recording.path}: the sound lacks the low frequencies of the enrolled recordings, as after a telephone "
            "line. To identify such sound, enrol on it."
        )
        reasons |= dict.fromkeys(hearing, reason)
    elif hearing and front_end.lacks_speech(recording):
        reasons |= dict.fromkeys(hearing, f"{recording.path}: no speech was found in the sound.")
    return reasons


def _left_out(lacking: Mapping[str, str]) -> list[str]:
    return [f"{reason} What needs it is left out." for reason in dict.fromkeys(lacking.values())]
