"""One small server that runs on Python `mcp` 1.x and on 2.x."""

from importlib import import_module
from importlib.metadata import version


def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


if version("mcp").startswith("1."):
    server = import_module("mcp.server.fastmcp").FastMCP("adding", log_level="WARNING")
else:
    server = import_module("mcp.server.mcpserver").MCPServer("adding", log_level="WARNING")

server.tool()(add)
server.run()
