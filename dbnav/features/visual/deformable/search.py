"""What the two models share: training faces, the search from coarse to fine, and tracking."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage

from dbnav.features.plugin import Layout
from dbnav.features.visual.deformable.shape import POSE, ShapeModel, radius
from dbnav.features.visual.deformable.template import SIZE, best_poses, choose_templates, thumbnail
from dbnav.features.visual.geometry import Similarity
from dbnav.features.visual.sampling import crop

RADII = (10, 20, 40)  # the face's radius in pixels at each level of the search
MARGIN = 12  # pixels round the face at each level
BLUR = 0.7  # pixels
MOST_STEPS = 8  # at each level
SETTLED = 0.15  # pixels of root mean square movement in a step
POSE_DEVIATION = 0.2  # face radii; it keeps a step finite where the image says nothing
STARTS = 3  # poses tried when the face must be found
LEAST_LIKENESS = 0.65  # the best fits to backgrounds and noise seldom pass 0.6; trained faces stay above 0.7

Evidence = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class LabelledImage:
    """A grey image and the landmarks in it."""

    image: np.ndarray
    shape: np.ndarray

    @classmethod
    def cut_from(cls, image: np.ndarray, shape: np.ndarray) -> "LabelledImage":
        """Keep just the face, and no finer than training needs, so that many faces fit in memory."""
        step = max(1, radius(shape) / (1.5 * RADII[-1]))
        size = int(2 * (np.abs(shape - shape.mean()).max() + radius(shape) * MARGIN / RADII[0]) / step)
        to_image = Similarity(step, np.round(shape.mean() - step * size * (0.5 + 0.5j)))
        return cls(crop(image, to_image, size, size).round().astype(np.uint8), to_image.inverse()(shape))


class View:
    """The face at one level of the search: upright, at a fixed size, and smoothed."""

    def __init__(self, image: np.ndarray, shape: np.ndarray, model: ShapeModel, level: int) -> None:
        pose, self.radius = model.pose(shape), RADII[level]
        half = np.abs([model.mean.real, model.mean.imag]).max(axis=1) * self.radius + MARGIN
        width, height = (2 * half).astype(int)
        self.centre = complex(*half)
        self.to_image = Similarity(pose.factor / self.radius, pose(-self.centre / self.radius))
        self.picture = ndimage.gaussian_filter(crop(image, self.to_image, height, width), BLUR, truncate=3)
        self.shape = self.to_image.inverse()(shape)


class Level(ABC):
    """What a model knows of the face's looks at one level. Subclasses are dataclasses of arrays."""

    @staticmethod
    @abstractmethod
    def layout(level: int) -> Layout:
        """The fields' types and axes."""

    @classmethod
    @abstractmethod
    def train(cls, views: Sequence[View], mean: np.ndarray) -> Self:
        """Learn from the training views. `mean` is the mean shape in this level's pixels."""

    @abstractmethod
    def evidence(self, basis: np.ndarray) -> Evidence:
        """A function from a picture and a shape to H and g: moving by d @ basis adds d'Hd/2 - g'd to the misfit."""


@dataclass(frozen=True)
class DeformableModel:
    """A shape model with the face's looks at each level: an ASM with `Profiles`, an AAM with `Textures`."""

    shapes: ShapeModel
    templates: np.ndarray
    levels: tuple[Level, ...]

    @classmethod
    def train(cls, kind: type[Level], faces: Sequence[LabelledImage]) -> "DeformableModel":
        shapes = ShapeModel.train(np.array([face.shape for face in faces]))
        templates = choose_templates(np.array([thumbnail(face.image, shapes.pose(face.shape)) for face in faces]))
        levels = tuple(
            kind.train([View(face.image, face.shape, shapes, level) for face in faces], size * shapes.mean)
            for level, size in enumerate(RADII)
        )
        return cls(shapes, templates, levels)

    @cached_property
    def _evidence(self) -> list[Evidence]:
        return [level.evidence(size * self.shapes.basis) for level, size in zip(self.levels, RADII, strict=True)]

    def refine(self, image: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """Fit the model to a grey image, starting from `shape`."""
        for level, evidence in enumerate(self._evidence):
            view = View(image, shape, self.shapes, level)
            mean, basis = view.centre + view.radius * self.shapes.mean, view.radius * self.shapes.basis
            stiffness = np.r_[np.full(POSE, POSE_DEVIATION * np.sqrt(len(mean))), self.shapes.deviations] ** -2
            parameters = (basis.conj() @ (view.shape - mean)).real / view.radius**2
            current = mean + parameters @ basis
            for _ in range(MOST_STEPS):
                hessian, gradient = evidence(view.picture, current)
                parameters += np.linalg.solve(hessian + np.diag(stiffness), gradient - stiffness * parameters)
                parameters[POSE:] = self.shapes.limited(parameters[POSE:])
                previous, current = current, mean + parameters @ basis
                if np.mean(np.abs(current - previous) ** 2) < SETTLED**2:
                    break
            shape = view.to_image(current)
        return shape

    def likeness(self, image: np.ndarray, shape: np.ndarray) -> float:
        """The correlation between the image under `shape` and the most similar template."""
        return float(np.tensordot(self.templates, thumbnail(image, self.shapes.pose(shape))).max())

    def find(self, image: np.ndarray) -> np.ndarray | None:
        """The landmarks in a grey image, with no hint of where the face is; None if it shows no such face."""
        fits = [self.refine(image, pose(self.shapes.mean)) for pose in best_poses(image, self.templates[0], STARTS)]
        best = max(fits, key=lambda shape: self.likeness(image, shape))
        return best if self.likeness(image, best) >= LEAST_LIKENESS else None

    def follow(self, image: np.ndarray, previous: np.ndarray | None) -> np.ndarray | None:
        """The landmarks in a frame, given those in the frame before. A lost face is searched for afresh."""
        if previous is not None and self.likeness(image, shape := self.refine(image, previous)) >= LEAST_LIKENESS:
            return shape
        return self.find(image)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"shapes": self.shapes} | {f"level{index}": level for index, level in enumerate(self.levels)}
        named = {f"{name}.{key}": array for name, part in parts.items() for key, array in vars(part).items()}
        return named | {"templates": self.templates}

    @staticmethod
    def layout(kind: type[Level]) -> Layout:
        """Of `arrays`."""
        levels = {f"level{i}.{name}": axes for i in range(len(RADII)) for name, axes in kind.layout(i).items()}
        return levels | {
            "shapes.mean": (complex, "points"),
            "shapes.modes": (complex, "modes", "points"),
            "shapes.deviations": (float, "modes"),
            "templates": (float, "templates", SIZE, SIZE),
        }

    @classmethod
    def from_arrays(cls, kind: type[Level], arrays: Mapping[str, np.ndarray]) -> "DeformableModel":
        def part(name: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(name): array for key, array in arrays.items() if key.startswith(name)}

        levels = tuple(kind(**part(f"level{index}.")) for index in range(len(RADII)))
        return cls(ShapeModel(**part("shapes.")), arrays["templates"], levels)
