"""The command line of the front-ends' benchmarks, each of which turns the folder of corpora into tables."""

import argparse
import json
import os
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits


def report(description: str, measure: Callable[[Path], dict[str, list[dict]]]) -> None:
    """Print the tables that `measure(folder of corpora)` returns, on one thread and with nothing cached."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=os.environ.get("DBNAV_DATA"), help="default: $DBNAV_DATA")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if not arguments.data or not arguments.data.is_dir():
        parser.error("name the folder of corpora with --data or DBNAV_DATA; see data/README.md")
    os.environ["DBNAV_CACHE"] = "off"
    with threadpool_limits(1):
        tables = measure(arguments.data)
    if arguments.json:
        print(json.dumps(tables))
        return
    for title, rows in tables.items():
        print(title, pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), "", sep="\n")
