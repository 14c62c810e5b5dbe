"""The features that tell whose face it is."""

import numpy as np
from scipy import ndimage

from dbnav.features import Recording, extract
from dbnav.features.visual.face_texture import pattern_histograms


def test_the_shape_ignores_position_size_and_tilt(tmp_path):
    face = np.random.default_rng(0).normal(size=(68, 2)) @ [1, 1j]
    moved = np.array([face, face * 40 * np.exp(0.4j) + 100 + 7j, 0 * face])
    np.savez(
        file := tmp_path / "points.npz", values=np.stack([moved.real, moved.imag], axis=-1), times=[0.02, 0.06, 0.1]
    )
    first, second, lost = extract(Recording(file, landmarks=file), "face_shape").values
    np.testing.assert_allclose(second, first, atol=1e-5)
    shape = first.reshape(68, 2) @ [1, 1j]
    np.testing.assert_allclose(
        [shape.mean(), np.mean(abs(shape) ** 2), (shape[45] - shape[36]).imag], [0, 1, 0], atol=1e-5
    )
    assert np.isnan(lost).all()


def test_patterns_are_counted_as_a_plain_loop_counts_them():
    picture = np.random.default_rng(0).uniform(0, 255, (64, 64))
    ring = [(0, 2), (2, 2), (2, 0), (2, -2), (0, -2), (-2, -2), (-2, 0), (-2, 2)]
    bits = [f"{code:08b}" for code in range(256)]
    uniform = [each for each in bits if sum(each[k] != each[k - 1] for k in range(8)) <= 2]
    counts = np.zeros((4, 2, 59))
    for side in (picture, picture[:, ::-1]):
        smooth = np.pad(ndimage.gaussian_filter(side, 0.7), 2, mode="edge")
        for y, x in np.ndindex(64, 32):
            code = "".join(str(int(smooth[y + 2 + dy, x + 2 + dx] > smooth[y + 2, x + 2])) for dy, dx in ring)
            counts[y // 16, x // 16, uniform.index(code) + 1 if code in uniform else 0] += 1
    np.testing.assert_allclose(pattern_histograms(picture), np.sqrt(counts.ravel() / 512), atol=1e-6)
    np.testing.assert_allclose(pattern_histograms(picture[:, ::-1] / 2 + 9), pattern_histograms(picture))
