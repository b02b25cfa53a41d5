"""The system that Experiment 5-8 diagnoses: an HTTP service, and a buggy and a fixed client of it.

order_system.py serve PORT
order_system.py trace PORT SOURCE     prints what the buggy client does in that task
order_system.py replay PORT TESTS     tries a JSON list of tests on both clients
"""

import json
import sys
import time
import urllib.request
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
INTENTS = {"HTTP-RF-001": "refund", "HTTP-INV-001": "order_status"}
SLOW_ORIGIN_SECONDS = 0.8


class Service(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/inventory":
            time.sleep(SLOW_ORIGIN_SECONDS)
        replies: dict[str, Json] = {
            "/order": {"status": "paid"},
            "/inventory": {"stock": 12, "source": "origin"},
            "/inventory?degraded=1": {"stock": 12, "source": "cache"},
            "/refund/eligibility": {"eligible": True},
            "/refund/process": {"refunded": True},
            "/notifications": {"sent": True},
        }
        # A client that has given up is part of the experiment.
        with suppress(ConnectionError):
            self.send_response(200 if self.path in replies else 404)
            self.end_headers()
            self.wfile.write(json.dumps(replies.get(self.path, {})).encode())

    do_POST = do_GET


@dataclass
class Trajectory:
    trajectory_id: str
    turns: list[Json] = field(default_factory=list)
    final_status: str = "success"

    def call(self, port: str, tool: str, method: str, path: str, timeout: float = 2) -> bool:
        """Records one request, and says whether it got a reply."""
        turn: Json = {"index": len(self.turns), "role": "tool", "tool": tool, "method": method, "path": path}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method)
        began = time.perf_counter()
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=timeout) as reply:
                turn["response"] = json.load(reply)
        except OSError as error:
            turn["error"] = str(error)
        self.turns.append(turn | {"latency_ms": round((time.perf_counter() - began) * 1000, 3)})
        return "response" in turn


def trace(port: str, source: str, is_fixed: bool) -> Trajectory:
    run = Trajectory(source, [{"index": 0, "role": "user", "content": INTENTS[source]}])
    run.call(port, "query_order", "GET", "/order")
    if INTENTS[source] == "refund":
        # The first bug: nobody asks whether the refund is due.
        is_due = not is_fixed or run.call(port, "verify_refund_eligibility", "POST", "/refund/eligibility")
        has_succeeded = is_due and run.call(port, "process_refund", "POST", "/refund/process")
    else:
        # The second: the client waits too long for the origin, and never turns to the cache.
        has_succeeded = run.call(port, "check_stock", "GET", "/inventory", timeout=0.1 if is_fixed else 0.35)
        if is_fixed and not has_succeeded:
            has_succeeded = run.call(port, "check_stock", "GET", "/inventory?degraded=1")
    run.final_status = "success" if has_succeeded else "failed"
    run.call(port, "notify_user", "POST", "/notifications")
    return run


def judge(assertion: Json, run: Trajectory) -> Json:
    params = assertion["params"]
    latencies = [turn["latency_ms"] for turn in run.turns[1:] if turn["tool"] == params.get("tool")]
    passed = {
        "step_present": bool(latencies),
        "latency_under": bool(latencies) and max(latencies) < params.get("threshold_ms", 0),
        "final_status_is": run.final_status == params.get("value"),
    }[assertion["type"]]
    return {"passed": passed, "latencies_ms_of_the_tool": latencies, "final_status": run.final_status}


def replay(port: str, test: Json) -> Json:
    buggy, fixed = (
        judge(test["assertion"], trace(port, test["trajectory_id"], is_fixed)) for is_fixed in (False, True)
    )
    return {"test_id": test["test_id"], "buggy": buggy, "fixed": fixed}


match sys.argv[1:]:
    case ["serve", port]:
        ThreadingHTTPServer(("127.0.0.1", int(port)), Service).serve_forever()
    case ["trace", port, source]:
        print(json.dumps(asdict(trace(port, source, is_fixed=False))))
    case ["replay", port, tests]:
        print(json.dumps([replay(port, test) for test in json.loads(tests)]))
    case _:
        sys.exit(__doc__)
