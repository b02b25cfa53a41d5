// A small server on the TypeScript SDK, which speaks both eras. Its argument is how many seconds it takes to start.
const { McpServer, acceptedContent, inputRequired } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");

const form = { type: "object", properties: { name: { type: "string", default: "Ada" } } };
const text = (value) => ({ content: [{ type: "text", text: value }] });

function makeServer({ era }) {
  const server = new McpServer({ name: "typescript-example", version: "1.0.0" });
  server.registerTool("era", { description: "Says which era the SDK serves." }, () => text(era));
  server.registerTool("greet", { description: "Greets whomever the client names." }, (context) => {
    const guest = acceptedContent(context.mcpReq.inputResponses, "guest");
    if (guest) return text(`Hello, ${guest.name}`);
    return inputRequired({ inputRequests: { guest: inputRequired.elicit({ message: "Who?", requestedSchema: form }) } });
  });
  return server;
}

setTimeout(() => serveStdio(makeServer), 1000 * Number(process.argv[2]));
