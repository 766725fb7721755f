"""CPU time and peak memory of loading synthetic files of growing size: python benchmarks/loading.py"""

import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

SIZES, SOLUTION_LENGTH = (25_000, 50_000, 100_000), 13_000


def rows(count: int, solutions: bool = False, options: bool = False) -> Iterator[dict[str, str]]:
    """Of DeepMath's shape. Its three worked solutions are most of its bytes."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(400)]
    prose = " ".join(rng.choices(words, k=100_000))

    def passage(length: int) -> str:
        start = rng.randrange(len(prose) - length)
        return prose[start : start + length]

    for i in range(count):
        row = {"question": f"Problem {i}: {passage(rng.randint(80, 340))}", "topic": "Mathematics -> Algebra"}
        row |= {letter: passage(20) for letter in "ABCD" * options}
        row |= {f"r1_solution_{k}": passage(SOLUTION_LENGTH) for k in "123" * solutions}
        yield row | {"final_answer": rng.choice("ABCD") if options else rf"\dfrac{{{i}}}{{7}}"}


def write(path: Path, table: Iterator[dict[str, str]]) -> None:
    import openpyxl
    import pyarrow as pa
    import pyarrow.parquet as pq

    if path.suffix == ".parquet":
        group = pa.Table.from_pylist(list(islice(table, 1000)))
        with pq.ParquetWriter(path, group.schema) as writer:
            while group.num_rows:
                writer.write_table(group)
                group = pa.Table.from_pylist(list(islice(table, 1000)))
        return
    records = list(table)
    lines = [list(records[0]), *(list(record.values()) for record in records)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for line in lines:
            sheet.append(line)
        return book.save(path)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows(lines)
        else:
            file.writelines(json.dumps(record) + "\n" for record in records)


def measure(source: str) -> None:
    """Reading, splitting and choosing the grader, imports included."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from agonlib.problems.tasks import load_task

    splits = load_task(source).splits
    # Linux only. The portable ru_maxrss would include the peak of the parent, which wrote the file.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    count, size = len(splits.train) + len(splits.validation) + len(splits.test), Path(source).stat().st_size
    print(f"{Path(source).name:18}{count:9,} problems{size / 1e6:7.0f} MB{time.process_time():6.1f} s{peak:6.0f} MiB")


def main() -> None:
    names = ("math.jsonl", "math.csv", "math.parquet", "choice.xlsx")
    with tempfile.TemporaryDirectory() as folder:
        for name, count in [*((name, count) for name in names for count in SIZES), ("deepmath.parquet", SIZES[-1])]:
            write(path := Path(folder, name), rows(count, name.startswith("deepmath"), name.startswith("choice")))
            subprocess.run([sys.executable, __file__, str(path)], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if len(sys.argv) > 1 else main()
