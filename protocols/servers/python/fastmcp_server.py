"""A small server on Python `mcp` 1.x. Given a port it serves HTTP, and with a certificate and its key, HTTPS."""

import sys

import anyio
import uvicorn
from mcp.server.fastmcp import FastMCP

server = FastMCP("fastmcp-example")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


@server.tool()
def describe(name: str) -> str:
    """Returns a Python literal, as many servers do."""
    return str({"name": name, "known": True})


@server.tool()
async def nap(seconds: float) -> str:
    """Answers late."""
    await anyio.sleep(seconds)
    return "awake"


if len(sys.argv) > 1:
    certificate, key = sys.argv[2:] or (None, None)
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), ssl_certfile=certificate, ssl_keyfile=key)
else:
    server.run()
