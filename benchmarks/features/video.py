"""Speed and memory of the way from a video file to features, decoding included.

Speed is the clip's length over the processor time, the best of three turns. For `asm` and `aam` it is given for a
trained model, and for a clip met for the first time: labelled by the landmarker, trained on, then tracked.
Memory is the peak resident size of a fresh process, on a clip and on that clip ten times over.
"""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
from printing import report

from dbnav.features import FrontEnd, Recording, extract
from dbnav.features.memo import MEMO

CLIPS = {"360x288": ("grid/s1/bbal7s.mp4", 4), "720p": ("monologues/sentences_2_video.mp4", 2)}  # and the targets
PIPELINES = ("lips | deltas", "mouth_dct", "motion(kind=nonrigid)")
TRAINED = ("asm | lips", "aam")


def best_time_s(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        MEMO.clear()
        start_s = time.process_time()
        job()
        times.append(time.process_time() - start_s)
    return min(times)


def speed_rows(size: str, clip: Path, target: float) -> list[dict]:
    recording, times = Recording(clip), extract(clip, "landmarks").times
    length_s = len(times) * (times[1] - times[0])
    jobs = {pipeline: partial(extract, recording, pipeline) for pipeline in PIPELINES}
    for pipeline in TRAINED:
        jobs[pipeline] = partial(FrontEnd.choose({"video": [pipeline]}, [recording]).fit([recording]).frames, recording)
        jobs[f"{pipeline}, with training"] = partial(extract, recording, pipeline)
    return [
        {"video": size, "pipeline": name, "times_real_time": length_s / best_time_s(job), "target": target}
        for name, job in jobs.items()
    ]


def repeat(clip: Path, times: int, target: Path) -> None:
    """Write the clip's video `times` over, without encoding it again."""
    with av.open(target, "w") as output:
        for turn in range(times):
            with av.open(clip) as source:
                video = source.streams.video[0]
                stream = output.streams[0] if turn else output.add_stream_from_template(video)
                for packet in source.demux(video):
                    if packet.dts is not None:
                        packet.pts, packet.dts = (stamp + turn * video.duration for stamp in (packet.pts, packet.dts))
                        packet.stream = stream
                        output.mux(packet)


def peak(clip: Path, pipeline: str) -> tuple[int, float]:
    """Frames, and this process's peak in MB. Linux only: getrusage would count the parent's memory too."""
    frames = len(extract(clip, pipeline).times)
    return frames, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def memory_rows(clip: Path) -> list[dict]:
    rows = []
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        repeat(clip, 10, long := Path(folder, "long.mp4"))
        for pipeline in PIPELINES[:2]:
            (few, small), (many, large) = pool.map(peak, (clip, long), [pipeline] * 2)
            growth = 1024 * (large - small) / (many - few)
            rows.append({"pipeline": pipeline, "frames": few, "MB": small, "MB_at_10x": large, "KB_per_frame": growth})
    return rows


def measure(data: Path) -> dict[str, list[dict]]:
    return {
        "Speed on one core": [
            row for size, (clip, target) in CLIPS.items() for row in speed_rows(size, data / clip, target)
        ],
        "Memory at 720p, where a decoded frame is 2,700 KB": memory_rows(data / CLIPS["720p"][0]),
    }


if __name__ == "__main__":
    report(__doc__, measure)
