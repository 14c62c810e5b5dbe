"""Ways of coping with noise, compared inside the first fold's training part. That fold's test part is never read.

    python benchmarks/speakers/choice.py MANIFEST.csv MODEL

Of three folds, the second trains and the third tests. A row is a method and a column a test noise.
"""

import sys
from dataclasses import replace

import numpy as np

from dbnav.corpora.manifest import read_manifest
from dbnav.features.audio.cepstrum import cosine_basis, lifter_gains
from dbnav.model import score_models
from dbnav.recordings.feeding import choose_front_end
from dbnav.recordings.prompting import load_for
from dbnav.recordings.training import adapt_speakers
from dbnav.speakers.conditions import in_noise
from dbnav.speakers.folds import assign_folds
from dbnav.speakers.recogniser import Recogniser, Training

AUDIO = "audio.observation"
LEVELS_DB = (30, 20, 10, 0)
CONDITIONS = [*(("white", snr_db) for snr_db in (30, 15, 5, 0)), ("pink", 10), ("babble", 10), ("babble", 0)]
QUIET_SHARE = 0.15


def with_audio(model, **arrays):
    return replace(model, distributions={**model.distributions, AUDIO: model.distributions[AUDIO].replace(**arrays)})


def at_best_level(shared, speakers, fed):
    """Each recording's scores at the level whose shared model fits it best."""
    level = score_models(shared, fed.frames, fed.inputs).argmax(axis=1)
    scores = np.array([score_models(each, fed.frames, fed.inputs) for each in speakers])
    return scores[level, np.arange(len(level))]


def shifted(speaker, clean, noisy):
    """The speaker's Gaussians, moved as the shared ones moved in noise."""
    own, before, after = (model.distributions[AUDIO].arrays for model in (speaker, clean, noisy))
    return with_audio(speaker, means=own["means"] + after["means"] - before["means"], variances=after["variances"])


def compensated(speaker, frames):
    """First-order vector Taylor series (Moreno, Raj and Stern, 1996) for `mfcc | deltas`.

    The noise is estimated from the recording's quietest frames.
    """
    to_cepstra = np.zeros((27, 14))  # from the log power of 26 channels and of the whole frame
    to_cepstra[:26, :13], to_cepstra[26, 13] = cosine_basis(26, 12) * lifter_gains(12, 22) / 2, 1
    to_channels = np.linalg.pinv(to_cepstra)
    quiet = frames[np.argsort(frames[:, 13])[: max(3, int(QUIET_SHARE * len(frames)))]]
    arrays = speaker.distributions[AUDIO].arrays
    means, variances = (arrays[key].reshape(-1, 2, 14) for key in ("means", "variances"))
    speech, noise = means[:, 0] @ to_channels, quiet[:, :14].mean(axis=0) @ to_channels
    both = np.logaddexp(speech, noise)
    slope = (to_channels * np.exp(speech - both)[:, None]) @ to_cepstra
    means = np.stack([means[:, 0] + (both - speech) @ to_cepstra, (means[:, 1:] @ slope)[:, 0]], axis=1)
    variances = variances @ slope**2 + quiet.var(axis=0).reshape(2, 14) @ (np.eye(14) - slope) ** 2
    shape = arrays["means"].shape
    return with_audio(
        speaker, means=means.reshape(shape), variances=np.maximum(variances.reshape(shape), arrays["floor"])
    )


def main(manifest, source):
    utterances = read_manifest(manifest).utterances
    folds = assign_folds(utterances, 3)
    seen, unseen = ([utterances[number] for number in np.flatnonzero(folds == fold)] for fold in (1, 2))
    model = load_for(source, utterances, {})
    front_end = choose_front_end(model, utterances, {}).fit(each.recording for each in seen)
    # Every method gets the paper's features and sees only white noise.
    trainings = Training("paper"), Training("robust", noises=["white"], strength=5)
    paper, robust = (Recogniser.train(model, front_end, seen, each) for each in trainings)
    clean, feds = list(paper.speakers.values()), [paper.feed(in_noise(seen, level, 0)) for level in LEVELS_DB]
    shared = [paper.shared]
    for fed in feds[1:]:
        shared.append(shared[-1].fit(fed.frames, fed.inputs, max_iter=2))
    bank = [list(adapt_speakers(each, fed).values()) for each, fed in zip(shared, feds, strict=True)]
    moved = [clean] + [[shifted(speaker, shared[0], each) for speaker in clean] for each in shared[1:]]
    unweighted = replace(robust, reliability=None)

    def by_taylor_series(fed):
        pairs = zip(fed.frames, fed.inputs, strict=True)
        return np.array([score_models([compensated(s, own[AUDIO]) for s in clean], own, words) for own, words in pairs])

    methods = {
        "the paper's protocol": lambda fed: paper.score(fed).speakers,
        "Gaussians shifted for each level": lambda fed: at_best_level(shared, moved, fed),
        "Gaussians compensated for each recording": by_taylor_series,
        "a model for each level": lambda fed: at_best_level(shared, bank, fed),
        "noisy copies": lambda fed: unweighted.score(fed).speakers,
        "noisy copies and stream weights": lambda fed: robust.score(fed).speakers,
    }
    if not front_end.describe()[AUDIO].startswith("mfcc"):  # it needs c0, and to know the analysis
        del methods["Gaussians compensated for each recording"]
    tests = [robust.feed(in_noise(unseen, snr_db, 0, kind)) for kind, snr_db in CONDITIONS]
    truth = [list(paper.speakers).index(each.speaker) for each in unseen]
    print(f"| {len(unseen)} trials |", " | ".join(f"{kind} {snr_db}" for kind, snr_db in CONDITIONS), "|")
    for name, scores in methods.items():
        print(f"| {name} |", " | ".join(f"{100 * np.mean(scores(fed).argmax(1) == truth):.1f}" for fed in tests), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
