// A stock keeper on the TypeScript SDK. Its arguments name the bugs to switch on, or `all`, for `campaign probe` to find.
const { McpServer, fromJsonSchema } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { z } = require("zod");

const bug = (name) => process.argv.includes(name) || process.argv.includes("all");
const text = (value) => ({ content: [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) }] });
const refusal = (why) => ({ ...text(why), isError: true });
const items = new Map();
let made = 100;

// The schema is only announced, and the tool is left to check its arguments.
const unchecked = (schema) => fromJsonSchema(schema, { getValidator: () => (data) => ({ valid: true, data }) });

function makeServer() {
  const server = new McpServer({ name: "stock", version: "1.0.0" });
  const writes = (name, shape, work, more) => server.registerTool(name, { inputSchema: z.object(shape), ...more }, work);
  const reads = (name, shape, work, more) => writes(name, shape, work, { annotations: { readOnlyHint: true }, ...more });
  const withItem = (work) => (args) => (items.has(args.itemId) ? work(items.get(args.itemId), args) : refusal("no such item"));
  const itemId = z.number().int();

  const size = z.object({ width: z.number(), height: z.number() }).optional();
  writes("add_item", { label: z.string().min(1), size, prices: z.array(z.number()) }, ({ label, size, prices }) => {
    const area = bug("nested_optional") || size ? size.width * size.height : 0;
    made += 7;
    items.set(made, { label, area, prices });
    return text(`Created item #${made}.`);
  });
  writes("rename_item", { itemId, label: z.string().nullable() }, withItem((item, { label }) => {
    item.label = bug("stored_null") ? label : (label ?? "");
    return text("renamed");
  }));
  reads("list_labels", {}, () => text([...items.values()].map((item) => item.label.slice(0, 10))));
  reads("lowest_price", { itemId }, withItem(({ prices }) => {
    const start = bug("empty_reduce") ? [] : [Infinity];
    return text(String(prices.reduce((a, b) => Math.min(a, b), ...start)));
  }));
  reads("ruler", { length: z.number().int().max(80) }, ({ length }) => {
    if (bug("console_log")) console.log("ruler of", length);
    return text("-".repeat(bug("negative") ? length : Math.max(length, 0)));
  });
  reads("weekday", { day: z.string() }, ({ day }) => {
    if (Number.isNaN(Date.parse(day)) && !bug("invalid_date")) return refusal("that is no date");
    return text(new Date(day).toISOString());
  });
  reads("parse_filter", { filter: z.string() }, ({ filter }) => {
    try {
      return text({ filter: JSON.parse(filter) });
    } catch (error) {
      return refusal(bug("stack") ? error.stack : "the filter must be JSON");
    }
  });
  reads("share", { part: z.number(), whole: z.number() }, ({ part, whole }) => {
    const percent = whole === 0 ? (bug("output_type") ? "n/a" : 0) : (100 * part) / whole;
    return { ...text({ percent }), structuredContent: { percent } };
  }, { outputSchema: z.object({ percent: z.number() }) });
  reads("audit", { deep: z.boolean().optional() }, async ({ deep }) => {
    if (deep && bug("unhandled_rejection")) await new Promise(() => Promise.reject(new Error("no auditor")));
    return text("in order");
  });
  const shelf = { type: "object", required: ["shelf"], properties: { shelf: { type: "integer", minimum: 1, maximum: 9 } } };
  server.registerTool("locate", { inputSchema: unchecked(shelf), annotations: { readOnlyHint: true } }, ({ shelf }) => {
    const isOnAShelf = Number.isInteger(shelf) && shelf >= 1 && (bug("no_upper_check") || shelf <= 9);
    return isOnAShelf ? text(`aisle ${shelf}`) : refusal("the shelves are 1 to 9");
  });
  const unit = { type: "object", properties: { unit: { type: bug("schema_typo") ? "str" : "string" } } };
  server.registerTool("units", { inputSchema: unchecked(unit), annotations: { readOnlyHint: true } }, ({ unit }) =>
    typeof (unit ?? "") === "string" ? text(["kg", "m"]) : refusal("a unit is a text"),
  );
  writes("remove_item", { itemId }, withItem((_, { itemId }) => text(items.delete(itemId))), { annotations: { destructiveHint: true } });
  return server;
}

serveStdio(makeServer);
