"""A small server on Python `mcp` 1.x."""

import anyio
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


server.run()
