"""Measures campaign beside its peers. Name some of the groups in GROUPS to run only those."""

import hashlib
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import Contender, compare

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CAMPAIGN = str(ROOT / "target/release/campaign")
PEERS = ROOT / ".tools/bench"
Case = dict[str, object]


def campaign(name: str, cases: list[Case], gates: int, work: Path) -> Contender:
    path = Path(tempfile.mkdtemp(dir=work)) / "protocol.json"
    path.write_text(json.dumps({"experiment": "bench", "server": {"command": str(work / "server")}, "cases": cases}))
    return Contender(name, [CAMPAIGN, "run", str(path), "--out", "OUT"], f"passed bench: {gates} of {gates} gates met")


def listed(count: int) -> list[Case]:
    return [
        {"name": f"echo_{n}", "tool": "echo", "arguments": {"text": f"hello {n}"}, "expect": f"text == 'hello {n}'"}
        for n in range(1, count + 1)
    ]


def for_each(count: int) -> list[Case]:
    rows = [f"hello {n}" for n in range(1, count + 1)]
    return [
        {
            "name": "echo",
            "tool": "echo",
            "for_each": rows,
            "arguments": {"text": "${{ item }}"},
            "expect": "text == item",
        }
    ]


def mcp_assert(count: int, work: Path) -> Contender:
    suite = Path(tempfile.mkdtemp(dir=work))
    for n in range(1, count + 1):
        (suite / f"{n}.yaml").write_text(
            f"name: echo {n}\nserver:\n  command: {work / 'server'}\n"
            f"assert:\n  tool: echo\n  args:\n    text: hello {n}\n  expect:\n    equals: hello {n}\n"
        )
    binary = next(PEERS.glob("lib/*/site-packages/mcp_assert/bin/mcp-assert"))
    binary.chmod(0o755)
    return Contender("mcp-assert", [str(binary), "run", "--suite", str(suite), "--reuse-server"], f"{count} passed")


def peers(work: Path) -> None:
    for count in (1, 1000):
        calls, proof = [str(work / "server"), str(count)], f"{count} passed"
        contenders = [
            mcp_assert(count, work),
            campaign("campaign", listed(count), count, work),
            Contender("C loop", [str(work / "loop"), *calls], proof),
            Contender("C loop, a file a call", [str(work / "loop"), *calls, "OUT"], proof),
            Contender(
                "Python SDK, a file a call",
                [str(PEERS / "bin/python"), str(HERE / "sdk_loop.py"), *calls, "OUT"],
                proof,
            ),
        ]
        compare(f"{count} echo calls", contenders, 25, work)


def scale(work: Path) -> None:
    counts = (1000, 10_000, 100_000)
    for form in (listed, for_each):
        results = compare(
            f"cases, {form.__name__}", [campaign(f"{n} cases", form(n), n, work) for n in counts], 3, work
        )
        each = [result.seconds / count for result, count in zip(results, counts)]
        print("  time a case, against 1,000:", ", ".join(f"{seconds / each[0]:.2f}x" for seconds in each))


def replies(work: Path) -> None:
    for count, size in ((1, 50_000_000), (1000, 1_000_000)):
        case: Case = {
            "name": "big",
            "tool": "big",
            "for_each": [0] * count,
            "arguments": {"bytes": size},
            "expect": f"size(text) == {size}",
        }
        compare(f"{count} replies of {size // 1_000_000} MB", [campaign("campaign", [case], count, work)], 1, work)


def listed_folder(count: int, size: int, work: Path) -> tuple[Path, dict[str, str]]:
    folder, source, hashes = Path(tempfile.mkdtemp(dir=work)), random.Random(0), {}
    for n in range(count):
        content = source.randbytes(size)
        (folder / f"{n:06}.bin").write_bytes(content)
        hashes[f"{n:06}.bin"] = hashlib.sha256(content).hexdigest()
    files = [{"path": path, "bytes": size, "sha256": digest} for path, digest in hashes.items()]
    (folder / "manifest.json").write_text(json.dumps({"files": files}, indent=2))
    return folder, hashes


def hashing(work: Path) -> None:
    for count, size in ((64, 32 << 20), (100_000, 500)):
        folder, hashes = listed_folder(count, size, work)
        (work / "sums").write_text("".join(f"{digest}  {path}\n" for path, digest in hashes.items()))
        if count == 64:
            peer = Contender(
                "openssl dgst -sha256", ["openssl", "dgst", "-sha256", *hashes], hashes["000063.bin"], cwd=folder
            )
        else:
            peer = Contender("sha256sum -c", ["sha256sum", "--quiet", "-c", str(work / "sums")], "", cwd=folder)
        ours = Contender("campaign verify", [CAMPAIGN, "verify", str(folder)], f"{count} files match")
        compare(f"hashing {count} files of {size} bytes", [peer, ours], 5, work)


def scan(work: Path) -> None:
    """The text is this repository's code, manual and evidence, repeated, with one token at its end."""
    sources = [
        *ROOT.glob("crates/*/src/**/*.rs"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("validation/reference/**/*.json*"),
    ]
    text = b"".join(path.read_bytes() for path in sorted(sources) if "campaign-redact" not in path.parts)
    corpus = work / "corpus.txt"
    corpus.write_bytes(
        (text * ((512 << 20) // len(text) + 1))[: 512 << 20] + b"\nghp_" + hashlib.sha256().hexdigest()[:36].encode()
    )
    subprocess.run(
        f"cargo run --quiet -p campaign-redact --example patterns > '{work}/patterns'", shell=True, check=True, cwd=ROOT
    )
    contenders = [
        Contender(
            "rg, the same patterns",
            ["rg", "-j1", "--no-unicode", "-o", "-f", str(work / "patterns"), str(corpus)],
            "ghp_",
        ),
        Contender("campaign scan", [CAMPAIGN, "scan", str(corpus)], "1 finding in", exit_code=1),
    ]
    results = compare("scanning 512 MiB of text on one core", contenders, 3, work)
    print("  MiB/s:", ", ".join(f"{512 / result.seconds:.0f}" for result in results))


GROUPS: dict[str, Callable[[Path], None]] = {group.__name__: group for group in (peers, scale, replies, hashing, scan)}


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        work = Path(folder)
        for program in ("server", "loop"):
            subprocess.run(["cc", "-O2", "-o", work / program, HERE / f"{program}.c"], check=True)
        for name in sys.argv[1:] or GROUPS:
            GROUPS[name](work)


main()
