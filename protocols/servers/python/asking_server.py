"""A small server on Python `mcp` 2.x whose tool needs input from the client. Given a port, it serves HTTP."""

import sys
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("asking-example")


class Guest(BaseModel):
    name: str


def ask_for_guest() -> Elicit[Guest]:
    return Elicit("Who is coming?", Guest)


@server.tool()
def greet(guest: Annotated[Guest, Resolve(ask_for_guest)]) -> str:
    """Greets whomever the client names."""
    return f"Hello, {guest.name}"


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]))
else:
    server.run()
