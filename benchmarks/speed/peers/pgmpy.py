"""pgmpy's `DBNInference`, the only inference that it has for dynamic networks.

It is asked about one frame at a time. Asked about several at once, version 1.1.2 gives wrong marginals.
"""

import numpy as np
from pgmpy.inference import DBNInference

import dbnav
from dbnav.interop import to_pgmpy


def chains(nodes, frames):
    engine = DBNInference(to_pgmpy(dbnav.load({"nodes": nodes})))
    seen = {(name, frame): int(value) for name, values in frames.items() for frame, value in enumerate(values)}
    hidden = [name for name in nodes if name not in frames]

    def smooth(frame):
        found = engine.query([(name, frame) for name in hidden], seen)
        return [found[name, frame].values[1] for name in hidden]

    return lambda: np.array([smooth(frame) for frame in range(len(seen) // len(frames))])
