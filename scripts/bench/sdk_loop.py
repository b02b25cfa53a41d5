"""A runner on the Python SDK: sdk_loop.py SERVER COUNT FOLDER makes echo calls, checks each, and writes each reply."""

import asyncio
import sys
from pathlib import Path

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.types import TextContent


async def main(server: str, count: int, folder: Path) -> None:
    async with stdio_client(StdioServerParameters(command=server)) as streams, ClientSession(*streams) as session:
        await session.initialize()
        for number in range(1, count + 1):
            result = await session.call_tool("echo", {"text": f"hello {number}"})
            block = result.content[0]
            if not (isinstance(block, TextContent) and block.text == f"hello {number}"):
                sys.exit(f"call {number} got the wrong reply")
            (folder / f"{number}.json").write_text(result.model_dump_json(indent=2))
    print(f"{count} passed")


asyncio.run(main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])))
