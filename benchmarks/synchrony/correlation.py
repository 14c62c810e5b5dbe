"""The correlation study on GRID's speaker 1, its agreement with scikit-learn, and the speed of the sweep.

    python benchmarks/synchrony/correlation.py GRID_MANIFEST.csv

`BEST` was chosen on the manifest's first, third, fifth ... rows. The other rows had no part in that choice.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from threadpoolctl import threadpool_limits

from dbnav.analysis.correlation import correlate
from dbnav.analysis.correlation.corpus import Corpus
from dbnav.analysis.correlation.study import AUDIO
from dbnav.corpora.manifest import Manifest, read_manifest
from dbnav.features.joint.context import with_context
from dbnav.features.memo import MEMO

BEST = {"visual": "concat(mouth_dct(coefficients=100), lips, aam(share=0.5)) | center", "context_ms": 160}
WITHOUT_AAM = {"visual": "concat(mouth_dct(coefficients=100), lips) | center", "context_ms": 160}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def scikit_learn(manifest: Manifest) -> tuple[float, float, float]:
    """The paper's pair by refitting on the frames: R, R cross-validated, and the processor time for both."""
    corpus = Corpus(manifest, None, seed=0)
    streams = corpus.streams(corpus.choose({"audio": AUDIO, "visual": ["mouth_dct"]}))
    audio, video = streams["audio"].features, streams["visual"].features
    x = np.vstack([with_context(seen, heard, 0, "") for seen, heard in zip(video, audio, strict=True)])
    y, folds = np.vstack([each.values for each in audio]), np.repeat(corpus.folds, [len(each.times) for each in audio])
    x, y, folds = (each[~np.isnan(x[:, 0])] for each in (x, y, folds))
    started = time.process_time()
    fitted = LinearRegression().fit(x, y).predict(x)
    held_out = cross_val_predict(LinearRegression(), x, y, groups=folds, cv=LeaveOneGroupOut())
    r, r_cv = (np.sqrt(r2_score(y, each, multioutput="raw_values")).mean() for each in (fitted, held_out))
    return r, r_cv, time.process_time() - started


def main(manifest: Manifest) -> None:
    correlate(manifest, swept=())  # fills the disk cache
    MEMO.clear()
    started = time.process_time()
    study = correlate(manifest, swept=(), workers=1)
    elapsed_s = time.process_time() - started
    show("The paper's pair", study.means())
    show("Within words", study.means("classes"))
    show("The sweep at 23 channels and 24 dimensions", study.tables["sweep"].query("channels == 23 and dims == 24"))
    show("Formants", study.tables["formants"].query("predictor != 'shifted video'"))

    r, r_cv, one_cell_s = scikit_learn(manifest)
    summary, cells = study.summary(), study.tables["sweep"].query("dims > 0").shape[0] * 2  # all frames, and speech
    print(f"\nR differs from scikit-learn's by {max(abs(summary['r'] - r), abs(summary['r_cv'] - r_cv)):.1e}.")
    print(
        f"The whole study, features cached: {elapsed_s:.1f} s, with {cells} cross-validated regressions in its sweep."
    )
    print(f"scikit-learn, one such regression: {one_cell_s:.2f} s, so the study costs {elapsed_s / one_cell_s:.0f}.")

    states = correlate(manifest, model="audio-only")
    show("With a word model's states as the classes", states.means())
    show(f"Within {states.tables['classes']['class'].nunique()} states", states.means("classes"))
    show("Ridge without the AAM", correlate(manifest, **WITHOUT_AAM).means())
    show("The best", correlate(manifest, **BEST).means())
    untuned = replace(manifest, utterances=manifest.utterances[1::2])
    show("The best, on the half that did not choose it", correlate(untuned, **BEST).means())


if __name__ == "__main__":
    with threadpool_limits(1):
        main(read_manifest(sys.argv[1]))
