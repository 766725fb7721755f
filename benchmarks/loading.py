"""Time and peak memory of loading a synthetic parquet file of DeepMath-103K's shape: python benchmarks/loading.py"""

import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS, GROUP, SOLUTION_LENGTH = 103_022, 1000, 13_000


def write(path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(400)]
    prose = " ".join(rng.choices(words, k=500_000))

    def passage(length: int) -> str:
        start = rng.randrange(len(prose) - length)
        return prose[start : start + length]

    def row(i: int) -> dict[str, object]:
        return {
            "question": f"Problem {i}: {passage(rng.randint(80, 340))}",
            "final_answer": rf"\dfrac{{{i}}}{{7}}",
            "difficulty": rng.randint(2, 20) / 2,
            "topic": "Mathematics -> Algebra -> Other",
        } | {f"r1_solution_{k}": passage(SOLUTION_LENGTH) for k in (1, 2, 3)}

    with pq.ParquetWriter(path, pa.Table.from_pylist([row(0)]).schema) as writer:
        for start in range(0, ROWS, GROUP):
            writer.write_table(pa.Table.from_pylist([row(i) for i in range(start, min(start + GROUP, ROWS))]))


def measure(source: str) -> None:
    start = time.perf_counter()
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from agonlib.problems.sources import load

    splits = load(source)
    seconds = time.perf_counter() - start
    # Linux only. The portable ru_maxrss would include the peak of the parent, which wrote the file.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    count = len(splits.train) + len(splits.validation) + len(splits.test)
    route = "hub layout" if Path(source).is_dir() else "one file"
    print(f"{route}: {count:,} problems in {seconds:.1f} s ({time.process_time():.1f} s of CPU), peak {peak:.0f} MiB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.parquet")
        write(path)
        print(f"{ROWS:,} rows, {path.stat().st_size / 1e9:.1f} GB on disk", flush=True)
        for source in (str(path), folder):
            subprocess.run([sys.executable, __file__, source], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if len(sys.argv) > 1 else main()
