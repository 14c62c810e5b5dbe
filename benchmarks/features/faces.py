"""How closely the ASM, the AAM and the landmarker place their points. All run with their defaults.

Errors are mean distances in percent of the distance between the centres of the eyes.

Clips: each model trains on 5% of a clip's frames, model-labelled by the landmarker, and is compared with the
landmarker on the rest. The control, `nearest label`, tracks nothing: it repeats the nearest training frame's points.
IMM: each person's ten images are fitted, with no hint of where the face is, by models of the other eleven people.
The constants were tuned on the clips in TUNING_CLIPS and on IMM's people 1 to 6; those are reported apart.
"""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from printing import report

from dbnav.features import extract
from dbnav.features.visual.deformable.plugin import PAPER_SHARE, training_frames
from dbnav.features.visual.deformable.profiles import Profiles
from dbnav.features.visual.deformable.search import DeformableModel, LabelledImage
from dbnav.features.visual.deformable.textures import Textures
from dbnav.features.visual.geometry import Similarity, from_pairs
from dbnav.features.visual.landmark_files import read_points
from dbnav.features.visual.landmarker.tracker import FaceTracker
from dbnav.features.visual.layouts import LAYOUTS
from dbnav.media.video import VideoFrame, read_video

TUNING_CLIPS = {"bbaf2n", "pwij3p", "brbk7n", "1001_DFA_HAP_XX", "sentences_1_video"}
TUNING_PEOPLE = {"01", "02", "03", "04", "05", "06"}
CORPORA = {
    "GRID s1": "grid/s1/*.mp4",
    "GRID others": "grid_speakers/*/*.mpg",
    "CREMA-D": "crema_d/*.flv",
    "monologues": "monologues/*.mp4",
}
MOST_CLIPS = 20  # from one corpus, evenly spread


def percent(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Each point's error (..., points). A known layout's first four rigid points are the eye corners."""
    corners = true[..., LAYOUTS[true.shape[-1]]["rigid"][:4]]
    return 100 * np.abs(found - true) / np.abs(corners @ [0.5, 0.5, -0.5, -0.5])[..., None]


def lips(shapes: np.ndarray) -> np.ndarray:
    return shapes[..., LAYOUTS[shapes.shape[-1]]["lips"]]


def clip_rows(clip: Path) -> list[dict]:
    true = from_pairs(extract(clip, "landmarks").values)
    seen = np.flatnonzero(np.isfinite(true[:, 0]))
    training = training_frames(seen, math.ceil(PAPER_SHARE * len(true)))
    rest = np.setdiff1d(seen, training)
    systems = {
        "asm": from_pairs(extract(clip, "asm").values)[rest],
        "aam": from_pairs(extract(clip, "aam(output=landmarks)").values)[rest],
        "nearest label": true[training[np.abs(rest[:, None] - training).argmin(axis=1)]],
    }
    rows = []
    for system, found in systems.items():
        kept = np.isfinite(found[:, 0])
        errors = percent(found[kept], true[rest][kept])
        heights = [np.abs(lips(shapes[kept]) @ [0, 1, 0, -1]) for shapes in (found, true[rest])]
        rows.append(
            {
                "system": system,
                "error": errors.mean(),
                "lips": lips(errors).mean(),
                "r": np.corrcoef(heights)[0, 1],
                "lost": np.sum(~kept),
            }
        )
    return rows


def clips_table(data: Path) -> list[dict]:
    rows = []
    for corpus, pattern in CORPORA.items():
        clips = sorted(data.glob(pattern))
        for clip in clips[:: math.ceil(len(clips) / MOST_CLIPS)]:
            rows += [{"clips": "tuning" if clip.stem in TUNING_CLIPS else corpus} | row for row in clip_rows(clip)]
    table = (
        pd.DataFrame(rows)
        .groupby(["clips", "system"])
        .agg(
            count=("error", "size"),
            all_points=("error", "mean"),
            worst_clip=("error", "max"),
            lip_points=("lips", "mean"),
            mouth_height_r=("r", "mean"),
            frames_lost=("lost", "sum"),
        )
    )
    return table.reset_index().to_dict("records")


def labelled(folder: Path, suffix: str) -> list[tuple[str, VideoFrame, np.ndarray]]:
    """Each image's name, picture and published labels."""
    faces = []
    for file in sorted(folder.glob(f"*{suffix}")):
        (frame,) = read_video(file.with_suffix(".jpg"))
        faces.append(
            (file.stem, frame, from_pairs(read_points(file) * (frame.gray.shape[::-1] if suffix == ".asf" else 1)))
        )
    return faces


def imm_table(data: Path) -> list[dict]:
    """The control is the mean shape, placed on the true labels: the best that a model without modes could do."""
    faces = [(name[:2], frame.gray, shape) for name, frame, shape in labelled(data / "faces_imm", ".asf")]
    cut = [(person, LabelledImage.cut_from(image, shape)) for person, image, shape in faces]
    rows = []
    for person in sorted({person for person, _ in cut}):
        training = [face for other, face in cut if other != person]
        asm, aam = DeformableModel.train(Profiles, training), DeformableModel.train(Textures, training)
        for _, image, true in (face for face in faces if face[0] == person):
            placed = Similarity.between(asm.shapes.mean, true)(asm.shapes.mean)
            for system, found in {
                "asm": asm.find(image),
                "aam": aam.find(image),
                "mean shape, true pose": placed,
            }.items():
                errors = percent(true * np.nan if found is None else found, true)
                people = "tuning" if person in TUNING_PEOPLE else "held out"
                rows.append({"people": people, "system": system, "error": errors.mean(), "lips": lips(errors).mean()})
    table = (
        pd.DataFrame(rows)
        .groupby(["people", "system"])
        .agg(
            images=("error", "size"),
            found=("error", "count"),
            all_points=("error", "mean"),
            worst_image=("error", "max"),
            lip_points=("lips", "mean"),
        )
    )
    return table.reset_index().to_dict("records")


def landmarker_table(data: Path) -> list[dict]:
    """The mesh shares only its four lip points with the labels."""
    rows = []
    for name, folder, suffix in (("IMM", "faces_imm", ".asf"), ("LFPW", "faces_lfpw", ".txt")):
        faces, errors = labelled(data / folder, suffix), []
        for _, frame, true in faces:
            if (mesh := FaceTracker()(frame.rgb)) is not None:
                found = true.copy()
                found[list(LAYOUTS[len(true)]["lips"])] = lips(mesh)
                errors.append(lips(percent(found, true)).mean())
        rows.append({"labels": name, "images": len(faces), "found": len(errors), "lip_points": np.mean(errors)})
    return rows


def measure(data: Path) -> dict[str, list[dict]]:
    return {
        "Trained on 5% of a clip, against the landmarker on the rest (target: at most 3)": clips_table(data),
        "Against IMM's labels, on people left out of training": imm_table(data),
        "The landmarker against published labels": landmarker_table(data),
    }


if __name__ == "__main__":
    report(__doc__, measure)
