"""Time and peak memory of the command, on a large CSV file that this script makes up.

    python benchmarks/command_line.py [--rows 1000000] [--only help fit predict]

Needs a POSIX system, and about 7 GB of temporary disk space at the default size.
"""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

COLUMNS, CATEGORIES = 30, 3
TIMES_THE_ROWS = 10


def write_table(path: Path, rows: int) -> None:
    """Numbers in full precision and in different units, some missing, and a few categories."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    score, columns = 2.0 * rng.normal(size=rows), {}
    for index in range(COLUMNS - CATEGORIES):
        values = rng.normal(size=rows)
        score += rng.normal() * values
        gaps = rng.random(rows) < 0.02 * (index % 9 == 0)
        columns[f"x{index}"] = pa.array(values * 10.0 ** (index % 5), mask=gaps)
    for index in range(CATEGORIES):
        codes = rng.integers(4, size=rows)
        score += rng.normal(size=4)[codes]
        columns[f"c{index}"] = np.array(["north", "south", "east", "west"])[codes]
    pyarrow.csv.write_csv(pa.table(columns | {"y": np.where(score > 0.0, "yes", "no")}), path)


def repeat_rows(source: Path, path: Path, times: int) -> None:
    with path.open("wb") as longer:
        for copy in range(times):
            with source.open("rb") as file:
                if copy:
                    file.readline()
                shutil.copyfileobj(file, longer)


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds by the clock, and peak resident memory in GB, of one whole process."""
    command = shutil.which("marginfit", path=sysconfig.get_path("scripts"))
    start = time.perf_counter()
    child = subprocess.Popen([command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"marginfit {arguments[0]} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def show(job: str, seconds: float, memory: float) -> None:
    print(f"{job:<45}{seconds:8.2f} s{memory:7.2f} GB", flush=True)


def make_table(path: Path, rows: int) -> Path:
    # A child's peak memory starts from its parent's, so this process must stay small.
    writer = multiprocessing.Process(target=write_table, args=(path, rows))
    writer.start()
    writer.join()
    return path


def main() -> None:
    jobs = ["help", "fit", "predict"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    options = parser.parse_args()
    if "help" in options.only:
        runs = [measure("--help") for _ in range(9)]
        show("--help, median of 9", *map(statistics.median, zip(*runs, strict=True)))
    if options.only == ["help"]:
        return
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), options.rows
        model, output = folder / "model.mfit", folder / "predictions.csv"
        measure("fit", make_table(folder / "small.csv", 5_000), "-o", model)  # compiles
        table = make_table(folder / "table.csv", rows)
        if "fit" in options.only:
            job = f"fit, {rows:,} x {COLUMNS} ({table.stat().st_size / 1e6:.0f} MB)"
            show(job, *measure("fit", table, "--target", "y", "-o", model))
        if "predict" in options.only:
            show(f"predict, {rows:,} rows", *measure("predict", model, table, "-o", output))
            repeat_rows(table, longer := folder / "longer.csv", TIMES_THE_ROWS)
            job = f"predict, {TIMES_THE_ROWS * rows:,} rows"
            show(job, *measure("predict", model, longer, "-o", output))


if __name__ == "__main__":
    main()
