"""A drawn, talking face whose landmarks are known exactly, and ways to save it."""

import av
import numpy as np
import pytest

from dbnav.features.memo import MEMO


class Cartoon:
    """24 points: four round each eye, eight round the mouth and eight round the head."""

    eyes = "eyes=[2, 4]"
    names = f"{eyes}, lips=[12, 14, 8, 10]"
    height, width = 120, 160

    @staticmethod
    def ellipses(opening):
        """Centre, half width, half height, grey level, number of points."""
        return [
            (-0.4 - 0.3j, 0.2, 0.1, 30, 4),
            (0.4 - 0.3j, 0.2, 0.1, 30, 4),
            (0.5j, 0.4 - 0.1 * opening, 0.08 + 0.14 * opening, 60, 8),
            (0j, 1.0, 1.2, 200, 8),
        ]

    def draw(self, opening=0.0, factor=35, shift=80 + 60j):
        grid = (np.arange(self.width) + 1j * np.arange(self.height)[:, None] - shift) / factor
        image, points = np.full(grid.shape, 110.0), []
        for centre, a, b, grey, _ in reversed(self.ellipses(opening)):
            level = np.hypot((grid - centre).real / a, (grid - centre).imag / b)
            image += (grey - image) * np.clip(0.5 + (1 - level) * min(a, b) * abs(factor) / 1.5, 0, 1)
        for centre, a, b, _, count in self.ellipses(opening):
            turn = 2 * np.pi * np.arange(count) / count
            points.extend(centre + a * np.cos(turn) + 1j * b * np.sin(turn))
        return image.round().astype(np.uint8), factor * np.array(points) + shift

    def talk(self, frames, phase=0.0):
        t = np.arange(frames) + phase
        factors = 35 * np.exp(0.08 * np.sin(t / 7) + 0.15j * np.sin(t / 5))
        shifts = 80 + 60j + 12 * np.sin(t / 6) + 5j * np.cos(t / 4)
        images, shapes = zip(*map(self.draw, 0.5 + 0.5 * np.sin(t), factors, shifts), strict=True)
        return np.array(images), np.array(shapes)


@pytest.fixture(scope="session")
def cartoon():
    return Cartoon()


@pytest.fixture(autouse=True)
def nothing_cached(monkeypatch):
    monkeypatch.setenv("DBNAV_CACHE", "off")
    MEMO.clear()


@pytest.fixture
def save_video(tmp_path):
    """Write grey or RGB frames without loss, at 25 a second. A name ending in .png gives one picture."""

    def save(images, name="clip.mkv"):
        path, grey = tmp_path / name, images[0].ndim == 2
        path.parent.mkdir(exist_ok=True)
        with av.open(path, "w") as output:
            stream = output.add_stream("png" if path.suffix == ".png" else "ffv1", rate=25)
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            stream.codec_context.pix_fmt = "gray" if grey else "bgr0"
            for image in images:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray" if grey else "rgb24")))
            output.mux(stream.encode())
        return path

    return save


@pytest.fixture
def save_table(tmp_path):
    """Write complex shapes as columns x_0, y_0, ..., after any other columns."""

    def save(shapes, name="points.csv", **columns):
        for index, points in enumerate(np.transpose(shapes)):
            columns |= {f"x_{index}": points.real, f"y_{index}": points.imag}
        rows = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return tmp_path / name

    return save
