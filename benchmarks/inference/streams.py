"""Where the factored frontier becomes cheaper than exact inference, as a word model gains streams.

    python benchmarks/inference/streams.py

Both families have words of four states in each stream, and sentences of four words. The data are simulated: eight
sequences from each model. The error is the mean absolute difference from the exact smoothed marginals of the streams'
states, and the gap is the largest difference of a score. Times are for smoothing all eight on one core.
"""

import time

import numpy as np

import dbnav

LENGTH, WORDS, SENTENCE = 4, ["yes", "no"], {"sentence": "yes no no yes"}


def observations(streams):
    """Each stream's own constants. Neighbouring states lie about one deviation apart."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 1, (streams, len(WORDS) * LENGTH))
    own = {"length": LENGTH, "stream_weight": 1, "spreads": [1] * centres.shape[1]}
    return {f"stream{n}": own | {"centres": centres[n].tolist()} for n in range(streams)}


def coupled(streams):
    """`three-streams`: each stream's coin depends on the states of all, and a word ends when all streams finish it."""
    instances = {"audio": None, "video": None, "gesture": None} | observations(streams)
    coin = {"state_trans": {"table": {"backoff": ["state"], "every_row": [0.5, 0.5]}}}
    plate = {"instances": instances, "nodes": coin}
    return {"extends": "three-streams", "plates": {"stream": plate}, "clusters": list(instances)[3:]}


def clocked(streams):
    """A shared coin ends the word for all streams. Within a word, each stream moves on its own."""
    stream = {
        "state_pos": {"states": LENGTH, "initial": {"equals": 0}},
        "state": {"states": len(WORDS) * LENGTH, "equals": "word * length + state_pos"},
        "state_trans": {"states": 2, "parents": ["state"], "table": {"every_row": [0.7, 0.3]}},
        "observation": {
            "observed": True,
            "parents": ["state"],
            "gaussian": {"means": "centres", "variances": "spreads"},
        },
    }
    stream["state_pos"]["equals"] = "0 if prev(word_end) else min(prev(state_pos) + prev(state_trans), length - 1)"
    shared = {
        "word_pos": {"states": "len(sentence)", "initial": {"equals": 0}, "equals": "prev(word_pos) + prev(word_end)"},
        "word": {"states": WORDS, "equals": "sentence[word_pos]"},
        "word_end": {"states": 2, "table": [0.95, 0.05]},
    }
    instances = observations(streams)
    return {
        "inputs": {"sentence": {"list_of": WORDS}},
        "plates": {"stream": {"instances": instances, "nodes": stream}},
        "nodes": shared,
        "until": "word_end and word_pos == len(sentence) - 1",
        "clusters": [["word_pos", name] for name in instances],
    }


def smoothed(model, sequences, nodes, inference):
    """The results, the plan's arcs, and the milliseconds that a call takes once its plan is compiled."""
    settings = {"inference": inference, "budget": 10_000_000, "workers": 1}
    model.smooth(sequences, SENTENCE, nodes=nodes, **settings)
    start_s = time.process_time()
    found = model.smooth(sequences, SENTENCE, nodes=nodes, **settings)
    elapsed_ms = 1e3 * (time.process_time() - start_s)
    return found, model.plan(SENTENCE, **settings).arcs, elapsed_ms


def main():
    print("| model | streams | exact: arcs | ms | factored: arcs | ms | error | gap, nats |\n|---|" + "--:|" * 7)
    for family, counts in (coupled, (3, 4, 5)), (clocked, (2, 3, 4, 5, 6)):
        for streams in counts:
            model = dbnav.load(family(streams))
            nodes = [f"stream{n}.state_pos" for n in range(streams)]
            drawn = model.sample(300, SENTENCE, count=40, seed=0)
            whole = [each for each in drawn if len(each[nodes[0]]) < 300][:8]
            sequences = [{name: values for name, values in each.items() if "observation" in name} for each in whole]
            exact, exact_arcs, exact_ms = smoothed(model, sequences, nodes, "exact")
            factored, arcs, ms = smoothed(model, sequences, nodes, "ff")
            pairs = list(zip(exact, factored, strict=True))
            error = np.mean([np.abs(one[name] - other[name]).mean() for one, other in pairs for name in nodes])
            gap = max(abs(one.log_likelihood - other.log_likelihood) for one, other in pairs)
            cells = f"{exact_arcs:,} | {exact_ms:.1f} | {arcs:,} | {ms:.1f} | {error:.4f} | {gap:.2f}"
            print(f"| {family.__name__} | {streams} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
