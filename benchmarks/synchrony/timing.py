"""Processor time and peak memory of `dbnav sync`, on a clip and on ten times as much, with nothing cached."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from clips import MONOLOGUES, PARTS

from dbnav.media.audio import Audio, read_audio
from dbnav.media.video import read_video
from dbnav.media.writing import write_video

FPS, RATE_HZ = 25, 48_000


def join(sources: list[Path], path: Path) -> float:
    """Write the clips one after another, and return the length in seconds."""
    counts = {source: sum(1 for _ in read_video(source)) for source in set(sources)}
    sounds = [np.resize(read_audio(s).resampled(RATE_HZ).samples, counts[s] * RATE_HZ // FPS) for s in sources]
    pictures = enumerate(frame.rgb for source in sources for frame in read_video(source))
    write_video(path, ((index / FPS, rgb) for index, rgb in pictures), Audio(np.concatenate(sounds), RATE_HZ), FPS)
    return sum(map(len, sounds)) / RATE_HZ


def measure(path: Path) -> tuple[float, float]:
    """Seconds and MB. Linux hands a parent's peak memory down to its child, so a small process stands between."""
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [sys.executable, "-c", starter, sys.executable, "-m", "dbnav", "sync", str(path), "--json"]
    environment = {**os.environ, "DBNAV_CACHE": "off", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds, kilobytes = map(float, subprocess.check_output(command, env=environment).split())
    return seconds, kilobytes / 1024


def main() -> None:
    grid = PARTS["s1, other half"]
    with TemporaryDirectory() as folder:
        for name, sources in [("360 x 288", grid[:5]), ("360 x 288", grid[:50]), ("720p", MONOLOGUES[:1])]:
            length_s = join(sources, path := Path(folder) / "joined.mp4")
            seconds, megabytes = measure(path)
            print(f"{name}, {length_s:.0f} s: {seconds:.1f} s, {length_s / seconds:.1f}x real time, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
