"""The official Python client. Its arguments are an era and a server's command or URL, and it prints what it gets."""

import sys

import anyio
from mcp import Client, StdioServerParameters


async def main() -> None:
    era, command, *args = sys.argv[1:]
    server = command if command.startswith("http://") else StdioServerParameters(command=command, args=args)
    async with Client(server, mode=era) as client:
        print((await client.list_tools()).tools)
        for arguments in [{"a": 2, "b": 40}, {"a": "two", "b": 40}]:
            result = await client.call_tool("add", arguments)
            print(result.content, result.structured_content, result.is_error)


anyio.run(main)
