// The official TypeScript client. Its arguments are an era and a server's command or URL, and it prints what it gets.
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

async function main([era, command, ...args]) {
  const client = new Client({ name: "example", version: "1" }, { versionNegotiation: { mode: era } });
  const isUrl = command.startsWith("http://");
  await client.connect(isUrl ? new StreamableHTTPClientTransport(new URL(command)) : new StdioClientTransport({ command, args }));
  console.log(JSON.stringify((await client.listTools()).tools));
  for (const a of [2, "two"]) {
    const { content, structuredContent, isError } = await client.callTool({ name: "add", arguments: { a, b: 40 } });
    console.log(JSON.stringify([content, structuredContent, isError]));
  }
  await client.close();
}

main(process.argv.slice(2));
