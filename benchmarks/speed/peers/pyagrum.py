"""pyAgrum's interface algorithm, asked for the hidden chains alone."""

import numpy as np
import pyagrum
from pyagrum import ktbn

pyagrum.setNumberOfThreads(1)


def build(nodes):
    network = ktbn.KTBN(2)
    for name in nodes:
        network.addTemporal(pyagrum.RangeVariable(name, name, 0, 1))
    for name, node in nodes.items():
        for frame, rule in enumerate((node.get("initial", node), node)):
            parents = [
                f"{parent[5:-1]}[0]" if parent.startswith("prev(") else f"{parent}[{frame}]"
                for parent in rule.get("parents", ())
            ]
            for parent in reversed(parents):  # A table's first variable changes fastest.
                network.addArc(parent, f"{name}[{frame}]")
            network.cpt(name, frame).fillWith(rule["table"].ravel().tolist())
    return network


def chains(nodes, frames):
    network, hidden = build(nodes), [name for name in nodes if name not in frames]
    seen = {(name, frame): int(value) for name, values in frames.items() for frame, value in enumerate(values)}

    def smooth():
        engine = ktbn.KTBNInference(network)
        engine.addObservations(seen)
        for name in hidden:
            engine.addTarget(name)
        engine.makeInference(len(seen) // len(frames))
        return np.array([[each[1] for each in engine.posteriors(name)] for name in hidden]).T

    return smooth
