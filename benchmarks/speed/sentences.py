"""W5: speaker identification with the three word models, and CHMM beside hmmlearn on its flattened sentences."""

from functools import cache

import numpy as np

import dbnav
from speed import workloads
from speed.measuring import installed, isolated, once, peak_mb, timed
from speed.reporting import ABSENT, DISAGREES, Target, print_table, ratio

MODELS = "chmm", "avcm", "durational-avcm"
BEAMS = 300, 100, 30
PEER_PAIRS = [(sentence, speaker) for sentence in range(0, 60, 4) for speaker in (sentence, sentence + 1)]
"""hmmlearn scores one pair at a time, so a sample gives its rate: each sentence's own speaker, and another."""
TOLERANCE = 1e-10
END = 1000.0
"""hmmlearn cannot be told how a sequence ends. So one more frame follows, whose value only an end state can emit."""


@cache
def spoken():
    """The frames and inputs that all three models score. Sampling them is slow, so it is done once."""
    return workloads.w5(MODELS[-1])[1:]


def speakers(name):
    return workloads.w5(name, sentences=0)[0]


def flatten(model, sentence):
    """A CHMM's sentence as an HMM over (place in the sentence, audio state, video state), and then an end state."""
    arrays = {name: each.arrays for name, each in model.distributions.items()}
    audio, video = arrays["audio.observation"], arrays["video.observation"]
    sizes = model.constants["audio_states"], model.constants["video_states"]
    shape = len(sentence), *sizes
    place, a, v = np.indices(shape).reshape(3, -1)
    audio_row, video_row = np.take(sentence, place) * sizes[0] + a, np.take(sentence, place) * sizes[1] + v
    pair = audio_row * len(video["means"]) + video_row
    audio_coin = arrays["audio.state_trans"]["table"][pair]
    video_coin = arrays["video.state_trans"]["table"][video_row * len(audio["means"]) + audio_row]
    states = np.arange(len(place))
    moves = np.zeros((len(states) + 1,) * 2)
    for audio_moves, video_moves in np.ndindex(2, 2):
        within = np.ravel_multi_index((place, a + audio_moves, v + video_moves), shape, mode="clip")
        both_leave = (a + audio_moves == sizes[0]) & (v + video_moves == sizes[1])
        moves[states, np.where(both_leave, states + 1, within)] += (
            audio_coin[:, audio_moves] * video_coin[:, video_moves]
        )
    moves[-1, -1] = 1
    weights, means, variances = (each[np.r_[pair, 0]] for each in workloads.side_by_side(audio, video))
    means[-1], variances[-1] = END, 1 / (2 * np.pi)  # a density of 1 at END
    return workloads.Flat(np.eye(len(moves))[0], moves, weights, means, variances)


def measure_hmmlearn(frames, inputs):
    """Seconds for a frame under one speaker, the scores of PEER_PAIRS, and the peak memory."""
    from speed.peers.hmmlearn import sentences

    models = speakers("chmm")
    flats = [flatten(models[speaker], inputs[sentence]["sentence"]) for sentence, speaker in PEER_PAIRS]
    values = [np.hstack(list(frames[sentence].values())) for sentence, _ in PEER_PAIRS]
    seconds, scores = timed(sentences(flats, [np.pad(each, ((0, 1), (0, 0)), constant_values=END) for each in values]))
    return seconds / sum(map(len, values)), np.array(scores), peak_mb()


def measure_dbnav(name, frames, inputs, beams):
    """For no beam and each of `beams`: a row of the table, and the (sentences, speakers) scores."""
    models = speakers(name)
    compile_s, plan = once(lambda: models[0].plan(inputs[0]))
    count, found = len(models) * sum(len(each["audio.observation"]) for each in frames), {}
    for beam in (None, *beams):
        seconds, scores = timed(lambda beam=beam: dbnav.score_models(models, frames, inputs, beam=beam, workers=1))
        row = {"": f"**dbnav**, {name}" + f", beam {beam}" * bool(beam), "rate": count / seconds / 1000}
        if beam is None:
            row["rate"] = count / (compile_s + seconds) / 1000
            row |= {"compiling, %": 100 * compile_s / (compile_s + seconds), "arcs": plan.arcs}
            row |= {"ns an arc": 1e9 * seconds / count / plan.arcs, "peak MB": peak_mb()}
        found[beam] = row, scores, seconds
    return found


def w5():
    found = {name: isolated(measure_dbnav, name, *spoken(), BEAMS if name == MODELS[-1] else ()) for name in MODELS}
    (chmm, chmm_scores, _), (durational, exact_scores, exact_s) = (found[name][None] for name in MODELS[::2])
    gains = []
    for row, scores, seconds in (found[MODELS[-1]][beam] for beam in BEAMS):
        changed = np.sum(scores.argmax(axis=1) != exact_scores.argmax(axis=1))
        row |= {"gain from the beam": exact_s / seconds, "decisions changed": changed}
        gains += [] if changed else [exact_s / seconds]
    peer = {"": "hmmlearn, chmm", "rate": ABSENT}
    if installed("hmmlearn"):
        frame_s, scores, peer["peak MB"] = isolated(measure_hmmlearn, *spoken())
        gap = np.abs(scores / chmm_scores[tuple(np.transpose(PEER_PAIRS))] - 1).max()
        peer |= {"rate": 0.001 / frame_s if gap <= TOLERANCE else DISAGREES, "relative difference": f"{gap:.1g}"}
    note = (
        f"{exact_scores.shape[1]} speakers scored on {len(exact_scores)} six-word sentences of 300 frames. The rate is "
        "in thousands of frames a second, counted once for each speaker. Without a beam it includes compiling. "
        f"hmmlearn scores {len(PEER_PAIRS)} of the pairs, and is not charged for building their models."
    )
    print_table("W5", [*(each[0] for runs in found.values() for each in runs.values()), peer], note)
    per_arc = durational["ns an arc"] / chmm["ns an arc"]
    return [
        Target("W5, CHMM, over hmmlearn", ratio(chmm["rate"], peer["rate"]), 30),
        Target("W5, CHMM, share of compiling", chmm["compiling, %"], 10, "%", at_most=True),
        Target("W5, Durational-AVCM's time an arc, over CHMM's", per_arc, 1, at_most=True),
        Target("W5, Durational-AVCM, gain from the best beam that changes no decision", max(gains, default=1), 3),
    ]
