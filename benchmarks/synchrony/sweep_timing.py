"""What `-o` adds to `dbnav correlate`, with nothing cached.

python benchmarks/synchrony/sweep_timing.py GRID_MANIFEST.csv
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory


def seconds(*arguments: str) -> float:
    with TemporaryDirectory() as cache:
        command, started = [sys.executable, "-m", "dbnav", "correlate", *arguments], time.perf_counter()
        subprocess.run(command, env={**os.environ, "DBNAV_CACHE": cache}, capture_output=True, check=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        alone_s, swept_s = seconds(sys.argv[1]), seconds(sys.argv[1], "-o", folder)
    print(f"The study takes {alone_s:.0f} s, and with -o {swept_s:.0f} s: {swept_s / alone_s:.1f} times as long.")
