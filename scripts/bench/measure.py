"""Times commands in turn, and checks that each run really did its work."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Contender:
    name: str
    # OUT stands for a new, empty folder.
    argv: list[str]
    # What the output must hold for a run to count.
    proof: str
    exit_code: int = 0
    cwd: Path | None = None


@dataclass(frozen=True)
class Result:
    seconds: float
    mebibytes: float


def run_once(contender: Contender, work: Path, wrapper: list[str]) -> float:
    # Folders are kept to the end: ext4 is slow to reuse the inodes of files that were just deleted.
    out = tempfile.mkdtemp(dir=work)
    argv = wrapper + [out if word == "OUT" else word for word in contender.argv]
    os.sync()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        code = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=contender.cwd)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read().decode(errors="replace")
    if code != contender.exit_code or contender.proof not in output:
        sys.exit(f"{contender.name} did not pass (exit {code}):\n{output[-2000:]}")
    return seconds


def compare(title: str, contenders: list[Contender], rounds: int, work: Path) -> list[Result]:
    """Prints each contender's median time, its ratio to the first one's, and its peak memory."""
    peak = work / "peak"
    memory = []
    for contender in contenders:
        # This run also warms the caches.
        run_once(contender, work, ["time", "-f", "%M", "-o", str(peak)])
        memory.append(int(peak.read_text().split()[-1]) / 1024)
    times = [[run_once(contender, work, []) for contender in contenders] for _ in range(rounds)]
    results = [Result(statistics.median(column), used) for column, used in zip(zip(*times), memory)]
    print(f"\n{title} (median of {rounds})")
    for contender, result in zip(contenders, results):
        ratio = result.seconds / results[0].seconds
        print(
            f"  {contender.name:<28}{result.seconds * 1000:>10.1f} ms{ratio:>9.2f}x{result.mebibytes:>9.1f} MiB",
            flush=True,
        )
    return results
