"""Measures campaign beside its peers. Name some of the groups in GROUPS to run only those."""

import hashlib
import json
import os
import platform
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from measure import Contender, compare

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CAMPAIGN = os.environ.get("CAMPAIGN", str(ROOT / "target/release/campaign"))
PEERS = ROOT / ".tools/bench"
Case = dict[str, object]


def campaign(name: str, cases: list[Case], gates: int, work: Path, url: str | None = None) -> Contender:
    path = Path(tempfile.mkdtemp(dir=work)) / "protocol.json"
    server = {"url": url, "oauth": url.endswith("?guarded")} if url else {"command": str(work / "server")}
    path.write_text(json.dumps({"experiment": "bench", "server": server, "cases": cases}))
    return Contender(name, [CAMPAIGN, "run", str(path), "--out", "OUT"], f"passed bench: {gates} of {gates} gates met")


def verify(run: Contender, work: Path) -> Contender:
    """Verifies what `run` leaves."""
    out = tempfile.mkdtemp(dir=work)
    subprocess.run([out if word == "OUT" else word for word in run.argv], check=True, capture_output=True)
    return Contender("campaign verify", [CAMPAIGN, "verify", out], ": intact")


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


def mcp_assert(count: int, work: Path, url: str | None = None) -> Contender:
    suite = Path(tempfile.mkdtemp(dir=work))
    server = f"transport: http\n  url: {url}" if url else f"command: {work / 'server'}"
    for n in range(1, count + 1):
        (suite / f"{n}.yaml").write_text(
            f"name: echo {n}\nserver:\n  {server}\n"
            f"assert:\n  tool: echo\n  args:\n    text: hello {n}\n  expect:\n    equals: hello {n}\n"
        )
    binary = next(PEERS.glob("lib/*/site-packages/mcp_assert/bin/mcp-assert"))
    binary.chmod(0o755)
    return Contender("mcp-assert", [str(binary), "run", "--suite", str(suite), "--reuse-server"], f"{count} passed")


def peers(work: Path) -> None:
    server = str(work / "server")
    for count in (1, 1000):
        proof = f"{count} passed"
        contenders = [
            mcp_assert(count, work),
            campaign("campaign", listed(count), count, work),
            Contender("C loop", [str(work / "loop"), str(count), "-", server], proof),
            Contender("C loop, a file a call", [str(work / "loop"), str(count), "OUT", server], proof),
            Contender(
                "Python SDK, a file a call",
                [str(PEERS / "bin/python"), str(HERE / "sdk_loop.py"), server, str(count), "OUT"],
                proof,
            ),
        ]
        compare(f"{count} echo calls", contenders, 25, work)


def calls(work: Path) -> None:
    trial: Case = {
        "name": "echo",
        "tool": "echo",
        "arguments": {"text": "hello ${{ trial }}"},
        "expect": "text == 'hello ' + string(trial)",
        "repeat": 10_000,
    }
    cases = campaign("campaign, 1,000 cases", listed(1000), 1000, work)
    trials = campaign("campaign, 10,000 trials", [trial], 1, work)
    contenders = [mcp_assert(1000, work), cases, verify(cases, work), trials, verify(trials, work)]
    peer, *ours = [result.seconds for result in compare("cases, trials and verify", contenders, 15, work)]
    print(f"  a trial to a case of mcp-assert: {ours[2] / 10 / peer:.2f}x")
    print(f"  verify to running: {ours[1] / ours[0]:.2f}x for the cases, {ours[3] / ours[2]:.2f}x for the trials")


def flows(work: Path) -> None:
    def echo(name: str, text: str, expect: str) -> Case:
        return {"name": name, "tool": "echo", "arguments": {"text": text}, "expect": expect}

    first = echo("a", "hello ${{ trial }}", "text == 'hello ' + string(trial)")
    steps = [
        first,
        echo("b", "${{ steps.a.text }}", "text == steps.a.text"),
        echo("c", "${{ steps.b.text }}", "text == steps.a.text"),
    ]
    contenders = [
        campaign("30,000 plain trials", [first | {"repeat": 30_000}], 1, work),
        campaign("10,000 trials of three steps", [{"name": "flow", "steps": steps, "repeat": 10_000}], 1, work),
    ]
    compare("30,000 echo calls", contenders, 15, work)


def store_a_login(url: str, work: Path) -> None:
    """As `campaign login` would. The token is as long as a JWT, and the server does not read it."""
    os.environ["XDG_STATE_HOME"] = str(work / "state")
    folder = work / "state/campaign/tokens"
    folder.mkdir(parents=True)
    source = {key: url for key in ("issuer", "token_endpoint", "resource", "client_id")}
    tokens = {"source": source | {"posts_secret": False, "scopes": []}, "access_token": os.urandom(400).hex()}
    (folder / f"{hashlib.sha256(url.encode()).hexdigest()[:24]}.json").write_text(json.dumps(tokens))


def http(work: Path) -> None:
    with subprocess.Popen([work / "server", "http"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            store_a_login(f"{url}?guarded", work)
            contenders = [
                mcp_assert(1000, work, url),
                campaign("campaign", listed(1000), 1000, work, url),
                campaign("campaign, with a token", listed(1000), 1000, work, f"{url}?guarded"),
            ]
            compare("1000 echo calls over HTTP", contenders, 15, work)
        finally:
            server.terminate()


def rate(work: Path) -> None:
    case: Case = {
        "name": "echo",
        "tool": "echo",
        "arguments": {"text": "hello ${{ trial }}"},
        "expect": "text == 'hello ' + string(trial)",
        "repeat": {"count": 50_000, "rate": 5000},
    }
    ours = campaign("campaign", [case], 1, work)
    compare("5,000 calls a second for 10 seconds", [ours], 1, work)
    argv = [tempfile.mkdtemp(dir=work) if word == "OUT" else word for word in ours.argv]
    for _ in range(3):
        pace = json.loads(subprocess.check_output([*argv, "--json", "--quiet"]))["trials"]["echo"]["rate"]
        late = ", ".join(f"{key} {pace[f'wait_{key}'] * 1000:.2f} ms" for key in ("p50", "p99", "max"))
        print(f"  reached {pace['reached']:.1f} a second; left late by {late}")


def probing(work: Path) -> None:
    """Prints the times. What each finds is in the reports that it leaves in target/bench-probing."""
    reports = ROOT / "target/bench-probing"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    for bugs in ("none", "all"):
        server = [str(PEERS / "bin/python"), str(ROOT / "protocols/probe/notes_server.py"), bugs]
        fuzzer = [str(ROOT / ".tools/fuzzers/bin/mcp-fuzzer"), "--mode", "tools", "--phase", "realistic", "--seed", "1"]
        commands = {
            "campaign": [CAMPAIGN, "probe", "--write", "--seed", "1", "--out", str(work), "--", *server],
            "mcp-runtime-check": [str(ROOT / ".tools/fuzzers/bin/mcp-fuzz"), "--include-destructive", "--", *server],
            "mcp-fuzzer": [*fuzzer, "--fs-root", str(work), "--protocol", "stdio", "--endpoint", shlex.join(server)],
        }
        print(f"\nprobing ten tools on the Python SDK, with bugs: {bugs}")
        for name, argv in commands.items():
            folder = reports / f"{name}-{bugs}"
            folder.mkdir()
            with open(folder / "output.txt", "w") as log:
                started = time.perf_counter()
                subprocess.call(["unshare", "--map-root-user", "--net", *argv], stdout=log, stderr=log, cwd=folder)
            print(f"  {name:<28}{time.perf_counter() - started:>10.1f} s")


def conversations(count: int, url: str, work: Path) -> Contender:
    case = {
        "name": "task",
        "for_each": {"from": list(range(count)), "concurrency": 8, "min_pass_rate": 1},
        "agent": "Task ${{ item }}",
        "expect": ["text == 'done'", "calls.map(c, c.text) == ['hello', 'hello', 'hello', 'hello', 'hello']"],
    }
    server = {"command": str(work / "server"), "args": ["described"]}
    models = {"main": {"url": url, "model": "instant"}}
    path = Path(tempfile.mkdtemp(dir=work)) / "protocol.json"
    path.write_text(json.dumps({"experiment": "bench", "server": server, "models": models, "cases": [case]}))
    return Contender("campaign", [CAMPAIGN, "run", str(path), "--out", "OUT"], "passed bench: 1 of 1 gates met")


def agents(work: Path) -> None:
    with subprocess.Popen([work / "server", "model"], stdout=subprocess.PIPE, text=True) as model:
        try:
            assert model.stdout
            url = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
            script = [str(ROOT / ".tools/inspect/bin/python"), str(ROOT / "scripts/peers/inspect_agents.py")]
            peer = Contender("Inspect AI", [*script, str(work / "server"), url, "200", "OUT"], "200 passed")
            theirs, ours = compare("200 conversations of 5 calls", [peer, conversations(200, url, work)], 3, work)
            print(f"  to Inspect AI: {ours.seconds / theirs.seconds:.3f}x")
            many = conversations(10_000, url, work)
            compare("10,000 such conversations", [many, verify(many, work)], 1, work)
        finally:
            model.terminate()


def record(work: Path) -> None:
    count = 10_000
    loop, server = [str(work / "loop"), str(count), "-"], str(work / "server")
    recorder = [CAMPAIGN, "record", "--experiment", "bench", "--out", "OUT", "--"]
    contenders = [
        Contender("C loop", [*loop, server], f"{count} passed"),
        Contender("C loop through record", [*loop, *recorder, server], f"{count} passed"),
    ]
    direct, recorded = compare(f"{count} echo calls, and the seal", contenders, 5, work)
    print(f"  a call beyond the direct one: {(recorded.seconds - direct.seconds) / count * 1e6:.0f} microseconds")


def looking_up(expect: str, count: int, work: Path) -> Contender:
    """Each of `count` rows looks into a list of as many ids, or into as many cases."""
    ids: Case = {"name": "list", "tool": "echo", "arguments": {"text": json.dumps({"ids": list(range(count))})}}
    rows: Case = {"name": "row", "tool": "echo", "for_each": list(range(count)), "arguments": {"text": "x"}}
    return campaign(f"{count} rows", [ids | {"expect": "true"}, rows | {"expect": expect}], count + 1, work)


def lookups(work: Path) -> None:
    for expect in (
        "cases.list.payload.ids[item] == item",
        "item == 0 || cases['row_' + string(item)].text == 'x'",
    ):
        compare(expect, [looking_up(expect, count, work) for count in (1000, 10_000)], 3, work)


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


def without_sha_instructions(work: Path) -> str:
    """A copy of the binary whose routine for SHA instructions jumps to the one that processors without them get."""
    symbols = subprocess.run(["nm", CAMPAIGN], check=True, capture_output=True, text=True).stdout.split()

    def offset_of(variant: str) -> int:
        symbol = next(name for name in symbols if name.endswith(f"sha256_block_data_order_{variant}"))
        listing = subprocess.check_output(["objdump", "--file-offsets", f"--disassemble={symbol}", CAMPAIGN], text=True)
        return int(re.findall(rf"<{symbol}> \(File Offset: (\w+)\):", listing)[0], 16)

    start = offset_of("hw")
    jump = b"\xe9" + (offset_of("ssse3") - start - 5).to_bytes(4, "little", signed=True)
    copy = shutil.copy(CAMPAIGN, work / "campaign")
    with open(copy, "r+b") as binary:
        binary.seek(start)
        binary.write(jump)
    return str(copy)


def hashing(work: Path) -> None:
    for count, size in ((64, 32 << 20), (100_000, 500)):
        folder, hashes = listed_folder(count, size, work)
        (work / "sums").write_text("".join(f"{digest}  {path}\n" for path, digest in hashes.items()))
        ours = Contender("campaign verify", [CAMPAIGN, "verify", str(folder)], f"{count} files match")
        title = f"hashing {count} files of {size} bytes"
        if count > 64:
            peer = Contender("sha256sum -c", ["sha256sum", "--quiet", "-c", str(work / "sums")], "", cwd=folder)
            compare(title, [peer, ours], 5, work)
            continue
        peer = Contender("openssl dgst", ["openssl", "dgst", "-sha256", *hashes], hashes["000063.bin"], cwd=folder)
        compare(title, [peer, ours], 5, work)
        if platform.machine() == "x86_64":
            peer = replace(peer, argv=["env", "OPENSSL_ia32cap=:~0x20000000", *peer.argv])
            ours = replace(ours, argv=[without_sha_instructions(work), *ours.argv[1:]])
            compare(f"{title}, without SHA instructions", [peer, ours], 5, work)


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


GROUPS: dict[str, Callable[[Path], None]] = {
    group.__name__: group
    for group in (peers, calls, flows, rate, probing, agents, http, record, lookups, scale, replies, hashing, scan)
}


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        work = Path(folder)
        for program in ("server", "loop"):
            subprocess.run(["cc", "-O2", "-o", work / program, HERE / f"{program}.c"], check=True)
        for name in sys.argv[1:] or GROUPS:
            GROUPS[name](work)


main()
