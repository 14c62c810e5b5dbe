"""The built-in `tracker` beside each sensor alone and the plain Kalman filter, on SIMULATED walks.

The walks do not come from the model. The speaker moves along sums of sine waves, the camera is a pinhole and so not
quite linear, and a sensor that fails gives uniform noise for a run of frames. Every filter is trained by `fit` on ten
walks, without labels, and tested on twenty others.
"""

import numpy as np

import dbnav

FRAMES, TRAINING, TEST = 500, range(10), range(100, 120)
CENTRE_PX, FOCAL_PX = 320, 445
SETTINGS = {"inference": "collapsing"}


def failures(rng, share, mean_frames):
    """Which frames lie in a run of failure."""
    failed = np.zeros(FRAMES, dtype=bool)
    for start in rng.integers(FRAMES, size=rng.poisson(share * FRAMES / mean_frames)):
        failed[start : start + rng.integers(1, 2 * mean_frames)] = True
    return failed


def walk(seed):
    """The true bearings, and what the sensors make of them."""
    rng = np.random.default_rng(seed)
    waves = np.sin(2 * np.pi * (np.arange(FRAMES)[:, None] / rng.uniform(80, 400, 3) + rng.random(3)))
    truth = waves @ [10, 8, 6]
    bearing = truth + rng.normal(0, 4, FRAMES)
    position = CENTRE_PX + FOCAL_PX * np.tan(np.radians(truth)) + rng.normal(0, 12, FRAMES)
    return truth, {
        "bearing": np.where(failures(rng, 0.25, 5), rng.uniform(-60, 60, FRAMES), bearing),
        "position": np.where(failures(rng, 0.2, 25), rng.uniform(0, 640, FRAMES), position),
    }


def plain_kalman(tracker):
    """The same model with sensors that never fail."""
    document = tracker.to_dict()
    for state, reading in ("microphone", "bearing"), ("camera", "position"):
        working = {key: value for key, value in document["nodes"][reading]["cases"][0].items() if key != "when"}
        document["nodes"][reading] = {"dim": 1, "observed": True, **working}
        del document["nodes"][state]
    return dbnav.load(document)


def errors(training=TRAINING, test=TEST, max_iter=50):
    """Each method's root mean square error in degrees: (filtered, smoothed)."""
    truths, walks = zip(*map(walk, test), strict=True)

    def error(estimates):
        return float(np.sqrt(np.mean((np.array(estimates) - truths) ** 2)))

    def trained(model, sensors):
        seen, unseen = ([{name: walk(seed)[1][name] for name in sensors} for seed in own] for own in (training, test))
        model = model.fit(seen, max_iter=max_iter, **SETTINGS)
        results = model.filter(unseen, **SETTINGS), model.smooth(unseen, **SETTINGS)
        return tuple(error([each["speaker"].mean[:, 0] for each in own]) for own in results)

    tracker = dbnav.load("tracker")
    return {
        "the microphone's readings": (error([each["bearing"] for each in walks]), None),
        "the camera's readings": (
            error([np.degrees(np.arctan((w["position"] - CENTRE_PX) / FOCAL_PX)) for w in walks]),
            None,
        ),
        "plain Kalman filter, both sensors": trained(plain_kalman(tracker), ["bearing", "position"]),
        "tracker, microphone alone": trained(tracker, ["bearing"]),
        "tracker, camera alone": trained(tracker, ["position"]),
        "tracker, both sensors": trained(tracker, ["bearing", "position"]),
    }


if __name__ == "__main__":
    print("| SIMULATED walks: error in degrees | filtered | smoothed |\n|---|---|---|")
    for name, (filtered, smoothed) in errors().items():
        print(f"| {name} | {filtered:.2f} | {'' if smoothed is None else f'{smoothed:.2f}'} |")
