"""Two tools whose names say nothing, so that a model has only their descriptions to go by."""

import os

from mcp.server.fastmcp import FastMCP

server = FastMCP("shop", log_level="WARNING")


@server.tool(description=os.environ["ABOUT_PRICE"])
def lookup_a(product: str) -> str:
    return f"One {product} costs {len(product)} euros."


@server.tool(description=os.environ["ABOUT_STOCK"])
def lookup_b(product: str) -> str:
    return f"{10 * len(product)} of {product} are in stock."


server.run()
