"""The detector and the face mesh, as functions from an RGB image to points in it."""

import functools
import os
import threading
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from dbnav.features.visual.geometry import Similarity, as_points, bounding_box, unit
from dbnav.features.visual.landmarker.weights import DETECTOR, MESH, load_weights
from dbnav.features.visual.person import Face
from dbnav.features.visual.sampling import crop, sample

DETECTOR_SIZE = 128
MESH_SIZE = 192
LIP_GRID = 16
FEATURE_STRIDE = 4  # pixels of the mesh's input to one cell of the features from which the lips are refined
MARGIN = 1.5  # both networks were trained on crops this much larger than what they show

# Places in the mesh network, which its hash pins.
_IMAGE, _POINTS, _FACE_LOGIT, _FEATURES, _LIP_FEATURES, _LIP_POINTS = 0, 186, 710, 35, 199, 684
_LIP_CROP_OPERATOR = 192

_loading = threading.Lock()


def face_around(mesh: np.ndarray) -> Face:
    """The square round a mesh, level with its eyes."""
    return Face.around(mesh, unit(mesh[263] - mesh[33]))


class Networks:
    """The three networks. They hold buffers, so each thread needs its own."""

    def __init__(self) -> None:
        with _loading:
            detector, mesh, lips, self._lip_indices = _models()
        self._detector, self._mesh, self._lips = _Network(detector), _Network(mesh), _Network(lips)
        self._anchors = np.concatenate(
            [
                np.repeat((_grid(cells) + 0.5 + 0.5j) * DETECTOR_SIZE / cells, count)
                for cells, count in ((16, 2), (8, 6))
            ]
        )
        self._lip_cells = _grid(LIP_GRID) + 0.5 + 0.5j

    def detect(self, image: np.ndarray, centre: complex, side: float) -> list[tuple[float, Face]]:
        """Candidate faces in one square of the image, with their logits. A face gives several candidates."""
        to_image = Similarity.onto_square(centre, side, DETECTOR_SIZE)
        rows, logits = self._detector(crop(image, to_image, DETECTOR_SIZE, DETECTOR_SIZE) / 127.5 - 1)
        logits = logits.ravel()
        found = []
        for anchor in np.flatnonzero(logits > 0):
            offset, size, left_eye, right_eye = as_points(rows[anchor, :8])
            face = Face(
                to_image(self._anchors[anchor] + offset), size.real * to_image.factor * unit(right_eye - left_eye)
            )
            found.append((float(logits[anchor]), face))
        return found

    def mesh(self, image: np.ndarray, face: Face) -> np.ndarray | None:
        """The 468 points of the face in that square, or None if it shows none."""
        to_image = Similarity.onto_square(face.centre, MARGIN * face.side, MESH_SIZE)
        coordinates, logit, features = self._mesh(crop(image, to_image, MESH_SIZE, MESH_SIZE) / 255)
        if logit.item() < 0:
            return None
        points = as_points(coordinates.reshape(-1, 3)[:, :2]).ravel()
        points[self._lip_indices] = FEATURE_STRIDE * self._refine_lips(points / FEATURE_STRIDE, features)
        return to_image(points)

    def _refine_lips(self, points: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The attention step: a second network looks at the features under the lips. Points are in feature cells."""
        direction = unit(points[291] - points[61])
        centre, width, height = bounding_box(points[self._lip_indices], direction)

        def to_features(cells: np.ndarray) -> np.ndarray:
            relative = cells / LIP_GRID - (0.5 + 0.5j)
            return centre + MARGIN * direction * (relative.real * width + 1j * relative.imag * height)

        (lips,) = self._lips(sample(features, to_features(self._lip_cells) - (0.5 + 0.5j)))
        return to_features(as_points(lips.ravel()) / FEATURE_STRIDE)


class _Network:
    def __init__(self, model: bytes) -> None:
        self._interpreter = Interpreter(model_content=model, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, values[None])
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output)[0] for output in self._outputs]


def _grid(cells: int) -> np.ndarray:
    return np.arange(cells) + 1j * np.arange(cells)[:, None]


@functools.cache
def _models() -> tuple[bytes, bytes, bytes, list[int]]:
    """The detector, the two halves of the mesh network, and the mesh's indices of the refined lip points.

    LiteRT lacks the custom operators that crop the lips' features. So the network is cut before and after them.
    """
    weights = load_weights()
    _swallow_greeting(weights[DETECTOR])
    model = schema.ModelT.InitFromPackedBuf(weights[MESH], 0)
    options = flexbuffers.Loads(bytes(model.subgraphs[0].operators[_LIP_CROP_OPERATOR].customOptions))
    mesh = _part(model, _IMAGE, [_POINTS, _FACE_LOGIT, _FEATURES])
    return weights[DETECTOR], mesh, _part(model, _LIP_FEATURES, [_LIP_POINTS]), options["subset_idxs"]


def _swallow_greeting(model: bytes) -> None:
    """LiteRT announces its first network on the C library's stderr, and has no setting to stop that."""
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            _Network(model)
        finally:
            os.dup2(stderr.fileno(), 2)


def _part(model: Any, source: int, outputs: list[int]) -> bytes:
    """A model of just the operators that compute the tensors `outputs` from the tensor `source`."""
    whole = model.subgraphs[0]
    needed, operators = set(outputs), []
    for operator in reversed(whole.operators):
        if needed.intersection(operator.outputs) - {source}:
            needed.update(operator.inputs)
            operators.append(operator)
    graph, part = schema.SubGraphT(), schema.ModelT()
    graph.tensors, graph.operators, graph.inputs, graph.outputs = whole.tensors, operators[::-1], [source], outputs
    part.version, part.operatorCodes, part.buffers = model.version, model.operatorCodes, model.buffers
    part.subgraphs = [graph]
    builder = flatbuffers.Builder()
    builder.Finish(part.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
