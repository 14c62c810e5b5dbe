"""What the video tells of the audio, by linear regression and canonical correlation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import numpy as np

from dbnav.errors import DbnavError
from dbnav.features.general.pca import axis_signs
from dbnav.features.joint.context import with_context
from dbnav.features.joint.regression import (
    STRENGTHS,
    Standardized,
    Sums,
    add_to,
    choose_strength,
    ridge,
    total,
    whitening,
)
from dbnav.features.plugin import Clip, Example, Feature, FittedPlugin, Layout, setting

PARTS = 3
FEWEST_FRAMES = 30


@dataclass(frozen=True)
class Correlation(FittedPlugin):
    """The first input (audio) as predicted from the second (video) by ridge regression, on the first one's clock.

    output:     `prediction`; `residual`, the audio less the prediction; or `canonical`, the audio's and then the
                video's projections on the pairs of directions that correlate most, strongest first.
    components: how many canonical pairs.
    context_ms: how far before and after a frame the video is used.
    strength:   the ridge penalty. None: the one that best predicts a third of the training recordings from the rest.
    """

    inputs = ("filterbank", "mouth_dct")
    keep = "memory"
    output: Literal["prediction", "residual", "canonical"] = "prediction"
    components: int = setting(3, at_least=1)
    context_ms: float = setting(0.0, at_least=0, at_most=2000)
    strength: float | None = setting(None, at_least=1e-9, at_most=1e9)

    def fit(self, examples: Iterable[Example]) -> dict[str, np.ndarray]:
        """Sums are taken about the first frame, which is kept with the weights."""
        pairs = [(clip.recording.path, audio, video) for clip, (audio, video) in examples]
        origins: dict[str, np.ndarray] = {}
        parts: dict[int, Sums] = {}
        audio_parts: dict[int, Sums] = {}
        # Whole recordings are held out to choose the strength; a lone one has to be cut up instead.
        cuts, turn = PARTS if len(pairs) == 1 else 1, cycle(range(PARTS))
        for path, audio, video in pairs:
            x, y = with_context(video, audio, self.context_ms, path), audio.matrix
            complete = np.flatnonzero(~(np.isnan(x[:, 0]) | np.isnan(y).any(axis=1)))
            for rows in filter(len, np.array_split(complete, cuts)):
                origins = origins or {"video_origin": x[rows[0]], "audio_origin": y[rows[0]]}
                (from_x, from_y), part = _from_origins(x[rows], y[rows], origins, path), next(turn)
                add_to(parts, part, Sums.of(from_x, from_y))
                add_to(audio_parts, part, Sums.of(from_y, from_y[:, :0]))
        if (count := sum(each.count for each in parts.values())) < FEWEST_FRAMES or len(parts) < 2:
            raise DbnavError(f"correlation: too few training frames have both audio and video features: {count}.")
        sums = total(parts.values())
        if not (sums.y_scatter.any() and sums.x_scatter.any()):
            stream = "video" if sums.y_scatter.any() else "audio"
            raise DbnavError(f"correlation: the {stream} features are constant in the training recordings.")
        strength = self.strength or choose_strength(list(parts.values()))
        if self.output == "canonical":
            return origins | self._canonical(Standardized(sums), Standardized(total(audio_parts.values())), strength)
        return origins | {"from_video": ridge(sums, strength)}

    def layout(self) -> Layout:
        weights = {f"from_{side}": 1 + np.size(self.learnt.get(f"{side}_origin", ())) for side in ("video", "audio")}
        origins: Layout = {"video_origin": (float, "predictors"), "audio_origin": (float, "targets")}
        if self.output == "canonical":
            return origins | {name: (float, count, self.components) for name, count in weights.items()}
        return origins | {"from_video": (float, weights["from_video"], "targets")}

    def compute(self, clip: Clip, *inputs: Feature) -> Feature:
        (audio, video), path = inputs, clip.recording.path
        x, y = _from_origins(with_context(video, audio, self.context_ms, path), audio.matrix, self.learnt, path)
        values = _apply(self.learnt["from_video"], x)
        if self.output == "canonical":
            return Feature(np.hstack([_apply(self.learnt["from_audio"], y), values]), audio.times)
        return Feature(y - values if self.output == "residual" else values + self.learnt["audio_origin"], audio.times)

    def _canonical(self, video: Standardized, audio: Standardized, strength: float) -> dict[str, np.ndarray]:
        """Whiten both sides; the singular vectors of their cross-covariance are the pairs (Hotelling, 1936)."""
        most = min(np.count_nonzero(video.scale), np.count_nonzero(audio.scale))
        if self.components > most:
            raise DbnavError(f"correlation: these inputs have {most} canonical pairs, not {self.components}.")
        to_video, to_audio = whitening(video.xx, strength), whitening(audio.xx, min(strength, STRENGTHS[0]))
        left, _, right = np.linalg.svd(to_video @ (video.xy * audio.scale) @ to_audio.T, full_matrices=False)
        video_axes, audio_axes = (to_video.T @ left)[:, : self.components], (right @ to_audio)[: self.components].T
        signs = axis_signs(audio_axes)
        return {"from_video": _scores(video, video_axes * signs), "from_audio": _scores(audio, audio_axes * signs)}


def _from_origins(
    x: np.ndarray, y: np.ndarray, origins: Mapping[str, np.ndarray], source: object
) -> tuple[np.ndarray, np.ndarray]:
    if (found := (y.shape[1], x.shape[1])) != (known := (len(origins["audio_origin"]), len(origins["video_origin"]))):
        raise DbnavError(f"{source}: its audio and video have {found} values a frame, where training had {known}.")
    return x - origins["video_origin"], y - origins["audio_origin"]


def _scores(side: Standardized, axes: np.ndarray) -> np.ndarray:
    """Weights whose outputs have mean 0 and variance 1 in training."""
    variances = np.maximum((axes * (side.xx @ axes)).sum(axis=0), np.finfo(float).eps)
    slopes = axes * side.scale[:, None] / np.sqrt(variances)
    return np.vstack([-side.x_mean @ slopes, slopes])


def _apply(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return weights[0] + values @ weights[1:]
