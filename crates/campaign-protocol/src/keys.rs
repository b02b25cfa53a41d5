//! Every key of the format. The loader refuses what is not here, and the JSON Schema is made from it.

/// A key's name, its type in the shorthand of [`crate::schema`], and what it means. `!` marks a required key.
pub type Key = (&'static str, &'static str, &'static str);

pub struct Record {
    pub name: &'static str,
    pub keys: &'static [Key],
}

const DESCRIPTION: Key = ("description", "string", "A note for readers.");
const BLOCKED_IF: Key = ("blocked_if", "expression", "If true, an unmet gate is blocked rather than failed.");
const TIMEOUT: Key = ("timeout", "number|template", "Seconds to wait for a reply; 60 by default.");
const DECODE: Key =
    ("decode", "=auto,nested", "`nested` also unwraps a sole `result` key, and JSON or Python literals in strings.");
const TOOL: Key = ("tool", "string", "The tool to call.");
const RESOURCE: Key = ("resource", "string", "The URI of a resource to read.");
const PROMPT: Key = ("prompt", "string", "The prompt to get.");
const METHOD: Key = ("method", "string", "Any request to send.");
const ARGUMENTS: Key = ("arguments", "object|template", "The arguments of the tool or prompt.");
const PARAMS: Key = ("params", "object|template", "The parameters of `method`.");
const ON_SERVER: Key = ("server", "string", "Which of `servers`; the first by default.");
const REQUIRED: Key =
    ("requires", "requires", "What must be there; otherwise nothing is sent and the outcome is `unsupported`.");

macro_rules! records {
    ($($constant:ident $name:literal [$($key:expr,)*])*) => {
        $(pub const $constant: Record = Record { name: $name, keys: &[$($key),*] };)*
        pub const RECORDS: &[Record] = &[$($constant),*];
    };
}

records! {
    PROTOCOL "protocol" [
        ("$schema", "string", "Where editors find this schema."),
        ("format_version", "integer", "2 for the stricter defaults; 1 without it."),
        ("extends", "string|[string]", "Protocols to start from. This file wins, and the cases are joined."),
        ("experiment", "!string", "The name of the experiment, which also names its folder."),
        ("title", "string", "A title for reports."),
        ("about", "any", "Free-form notes, kept and never interpreted."),
        ("params", "{param}", "Values that `--set` can change."),
        ("server", "server", "The MCP server to start or to reach."),
        ("servers", "{server}", "Named servers in place of `server`. The first is the default."),
        ("services", "{service}", "Helper programs that start before the servers and stop after them."),
        ("models", "{model}", "The models that agents ask. The first is the default."),
        ("budget", "budget", "What the models may use in the whole run."),
        ("defaults", "defaults", "Settings for every case."),
        ("secrets", "secrets", "What to keep out of the evidence."),
        ("files", "{string|file}", "Files to make in the run folder before the server starts."),
        ("inputs", "[string]", "Globs of the files that the experiment depends on. The run records their hashes."),
        ("max_workspace_bytes", "integer", "How much the server may leave in the run folder; 4 GiB by default."),
        ("approvals", "[approval]", "Tools that are called only with a grant."),
        ("deny", "=all|[=crash,hang,traceback,unhandled-exception,reply-schema,accepts-invalid,read-only-writes,stdout-noise,stray-reply,bad-schema,spec]", "The lints that fail the gate `run:lints`."),
        ("allow", "[=crash,hang,traceback,unhandled-exception,reply-schema,accepts-invalid,read-only-writes,stdout-noise,stray-reply,bad-schema,spec]", "The lints that are neither warned of nor denied."),
        ("snapshot", "string", "The path of a snapshot that the live catalog must match."),
        ("setup", "[case|step]", "Cases that run first, also under `--only`. If one is unmet, no case is sent."),
        ("cases", "[case|step]", "The calls to make, in order."),
        ("teardown", "[case|step]", "Cases that run last, also after a failure or a signal."),
        ("artifacts", "{artifact}", "Files to copy into the run folder once the server has stopped."),
        ("measures", "{expression}", "Named values that are worked out before the gates, and kept in the summary."),
        ("gates", "{expression|[expression]|gate}", "The conditions that decide the status."),
        ("summary", "{expression}", "Extra keys for summary.json."),
        ("arms", "{object}", "Sets of params to compare. Each round of each arm is a run with a fresh server."),
        ("rounds", "integer", "How often each arm is run; once by default."),
        ("compare", "{expression|[expression]|gate}", "The gates of the whole, over `arms`."),
    ]
    PARAM "param" [
        DESCRIPTION,
        ("default", "any", "The value without `--set`; may be a template."),
        ("secret", "boolean", "Whether the value is redacted."),
    ]
    SERVER "server" [
        ("command", "string", "The program, without its arguments."),
        ("url", "string", "Its MCP endpoint over HTTP. With `command`, that program is started first."),
        ("headers", "{string|number|boolean}|template", "Sent with every HTTP request, and never recorded."),
        ("oauth", "boolean|oauth|template", "Gets tokens by OAuth. `true` uses what `campaign login` has stored."),
        ("ca_file", "string", "PEM certificates to trust besides the system's."),
        ("snapshot", "string", "In `servers`: the path of a snapshot that this one's catalog must match."),
        ("args", "[string|number|boolean]|template", "Its arguments."),
        ("env", "{string|number|boolean|null}|template", "Variables to set; null unsets one."),
        ("env_file", "string", "A .env file with more variables; `env` wins over it."),
        ("inherit_env", "boolean|[string]|template", "Whether to inherit the environment, or which names of it."),
        ("cwd", "string", "The working folder; the protocol's by default."),
        ("era", "=auto,legacy,modern|template", "Whether to use `initialize` (legacy) or `server/discover` (modern)."),
        ("startup_timeout", "number|template", "Seconds for the server to come up; 60 by default."),
        ("restarts", "integer|template", "How often a dead server is started again; 3 by default."),
        ("max_message_bytes", "integer|template", "The longest reply; 64 MiB by default."),
        ("requires", "requires", "`env` and `programs`. If one is missing, it is not started, and its cases are `unsupported`."),
        ("lenient", "boolean", "Whether replies that break a schema, and crashes between calls, are only warned of."),
        ("on_start", "[call]", "Calls to make after each start."),
        ("roots", "[string|object]|template", "Paths or URIs that answer `roots/list`."),
        ("capabilities", "object|template", "Added to the capabilities that the client declares."),
    ]
    OAUTH "oauth" [
        ("grant", "=authorization_code,client_credentials|template", "Whether a person agrees in a browser, or the client acts for itself."),
        ("client_id", "string", "A client that the issuer knows. Without it, one is registered."),
        ("client_secret", "string", "That client's secret, from a template."),
        ("private_key", "string", "In place of a secret: a key in PEM, or its path, which signs a JWT."),
        ("client_metadata_url", "string", "A document that describes the client, and serves as its id."),
        ("issuer", "string", "The only authorization server that may be used."),
        ("scopes", "string|[string]", "What to ask for; by default what the server names."),
        ("browser", "[string|number|boolean]|template", "A program that is given the authorization URL, and agrees."),
        ("redirect_port", "integer|template", "The port of http://127.0.0.1:PORT/callback; a free one by default."),
    ]
    SERVICE "service" [
        ("command", "!string", "The program, without its arguments."),
        ("args", "[string|number|boolean]|template", "Its arguments. `services.NAME.port` is a free port."),
        ("env", "{string|number|boolean|null}|template", "Variables to set; null unsets one."),
        ("inherit_env", "boolean|[string]|template", "Whether to inherit the environment, or which names of it."),
        ("cwd", "string", "The working folder; the protocol's by default."),
        ("ready", "string", "A URL that answers 200 once it is ready. By default, its port must accept."),
        ("startup_timeout", "number|template", "Seconds for it to be ready; 60 by default."),
        DESCRIPTION,
    ]
    MODEL "model" [
        ("api", "=openai-chat,openai-responses,anthropic|template", "How it is asked; openai-chat by default."),
        ("url", "!string", "The base of its API, such as https://api.openai.com/v1."),
        ("model", "!string", "The provider's name for it."),
        ("key", "string", "Its API key, from a template. It is redacted."),
        ("headers", "{string|number|boolean}|template", "Sent with every request, and never recorded."),
        ("ca_file", "string", "PEM certificates to trust besides the system's."),
        ("options", "object|template", "Merged into each request, such as `temperature`. Null removes a key."),
        ("timeout", "number|template", "Seconds for a whole reply; 600 by default."),
        ("retries", "integer|template", "How often a lost connection, 408, 429 or 5xx is tried again; 5 by default."),
        ("price", "object|template", "`input`, `cached_input` and `output`, each for a million tokens."),
        DESCRIPTION,
    ]
    BUDGET "budget" [
        ("tokens", "integer|template", "Input and output together."),
        ("cost", "number|template", "In the unit of the models' `price`."),
    ]
    SCRIPTED_USER "scripted_user" [
        ("when", "!expression", "A condition on the receipt so far. The conversation goes on while it is true."),
        ("say", "!string", "The next user message."),
    ]
    PLAYED_USER "played_user" [
        ("model", "string", "Which of `models` plays the user; the first by default."),
        ("system", "string", "Who that user is, and what they want."),
        ("until", "!string", "The text by which that user ends the conversation."),
    ]
    DISCOVER "discover" [
        ("visible", "[string]|template", "Globs of the tools that are offered from the start; none by default."),
        ("top", "integer|template", "How many tools one search finds; 5 by default."),
        ("model", "string", "Which of `models` gives embeddings. Without it, tools are found by BM25."),
    ]
    CALL "call" [TOOL, RESOURCE, PROMPT, METHOD, ARGUMENTS, PARAMS, ("name", "string", "A label for readers."), DESCRIPTION,]
    DEFAULTS "defaults" [
        TIMEOUT, DECODE,
        ("arguments", "object", "Each goes to every tool that declares it, unless the case sets it."),
        ("expect", "expression|[expression]", "Conditions on every tool call that ends `ok`, in steps too."),
    ]
    SECRETS "secrets" [
        ("env", "[string]", "Variables whose values are redacted."),
        ("patterns", "[string]", "Regular expressions of further credentials."),
        ("allow", "[string]", "Regular expressions of harmless matches."),
        ("on_finding", "=fail,redact", "Whether an undeclared credential fails the run."),
    ]
    FILE "file" [("from", "string", "A file or folder to copy."), ("symlink", "string", "The target of a link to make."),]
    APPROVAL "approval" [
        ("tool", "!string", "The tool that needs a grant."),
        ("server", "string", "Which of `servers` has the tool; any by default."),
        ("by", "[string]", "The arguments whose values are part of the scope."),
        ("warning", "string", "Shown in the prompt."),
    ]
    CASE "case" [
        ("name", "!string", "1 to 64 letters, digits, `_` or `-`."),
        DESCRIPTION, TOOL, RESOURCE, PROMPT, METHOD,
        ("exec", "[string|number|boolean]|template", "A local program and its arguments; no shell."),
        ("ask", "string", "A question for the operator."),
        ("agent", "string", "The first message to a model, which calls tools until it answers."),
        ("model", "string", "Which of `models` the agent asks; the first by default."),
        ("system", "string", "The agent's system prompt."),
        ("max_turns", "integer|template", "How often the model may reply; 20 by default."),
        ("tools", "[string]|template", "Globs of the agent's tools, as NAME or SERVER/NAME; all by default."),
        ("answer_schema", "object|template", "The JSON Schema that the agent's answer must fit."),
        ("user", "scripted_user|played_user", "What follows an answer of the agent."),
        ("discover", "discover", "Hides the agent's tools until it searches for them."),
        ("steps", "[case|step]", "Makes the case a flow. They run in order, and the first unmet one ends it."),
        ("finally", "[case|step]", "Steps that run after `steps`, however those ended."),
        ARGUMENTS, PARAMS, ON_SERVER,
        ("expect", "expression|[expression]", "Conditions on the reply."),
        ("outcome", "=ok,tool_error,rpc_error,timeout,server_exit,bad_reply,not_sent,skipped,unsupported,denied|[=ok,tool_error,rpc_error,timeout,server_exit,bad_reply,not_sent,skipped,unsupported,denied]|template", "How the case must end. Of a list, any will do."),
        BLOCKED_IF,
        ("when", "expression", "If false, the case is skipped."),
        TIMEOUT, DECODE,
        ("for_each", "[any]|rows|template", "Makes NAME_1, NAME_2… with `item` in scope."),
        ("until", "until", "Repeats the call or the flow until a condition holds, with `previous` in scope."),
        ("repeat", "integer|template|repeat", "Makes the call or the flow many times, with `trial` in scope."),
        ("generate", "integer|template|generate", "Calls the tool many times, with arguments that are drawn from its inputSchema."),
        ("headers", "{string}", "HTTP headers for this request alone, such as `Origin`. They are no place for a credential."),
        ("task", "boolean", "Runs the call as a task: polls it to its end, and cancels it at the timeout."),
        ("invalid", "boolean", "Whether the tool is unknown, or the arguments break its schema, on purpose."),
        ("golden", "boolean|string|golden", "A file that the payload must equal; `run --update` writes it."),
        ("tags", "[string]", "Names for `run --tag`."),
        ("known_failure", "string", "Why the case is unmet for now. It then blocks, and fails once it is met."),
        ("cwd", "string", "The folder of an `exec`; the protocol's by default."),
        ("background", "boolean", "Whether to go on without waiting."),
        REQUIRED,
        ("escalate", "[rung]", "Further attempts with other arguments."),
        ("answers", "answers", "Replies to what the server asks during the call."),
    ]
    STEP "step" [
        ("sleep", "number", "Seconds to pause."),
        ("await", "string", "The background case to wait for."),
        ("restart", "boolean", "Stops the server and starts it again."),
        ON_SERVER,
        DESCRIPTION,
    ]
    ROWS "rows" [
        ("from", "!string|[any]", "A .json, .jsonl, .csv or .tsv file, the rows themselves, or a template that gives them."),
        ("types", "{=text,number,boolean,json}", "How to read the cells of a table, by column; as text by default."),
        ("name", "string", "The column whose value names each case, in place of its number."),
        ("concurrency", "integer|template", "How many rows are in flight; 1 by default."),
        ("min_pass_rate", "number|template", "Gives the rows one gate, on the share of their trials that are met."),
    ]
    GOLDEN "golden" [
        ("file", "string", "golden/EXPERIMENT/CASE.json by default."),
        ("value", "expression", "What must equal the file; `payload` by default."),
        ("ignore", "[string]", "JSONPaths of parts that may differ, such as `$..id`."),
    ]
    REPEAT "repeat" [
        ("count", "!integer|template", "How many trials are counted."),
        ("concurrency", "integer|template", "How many trials are in flight; 1 by default, and with `rate` at most 1,000."),
        ("rate", "number|template", "Trials begun each second on a fixed schedule, whether or not earlier ones have ended."),
        ("warmup", "integer|template", "Calls that come first and are not judged; none by default."),
        ("min_pass_rate", "number|template", "The share of the trials that must be met; 1 by default."),
    ]
    GENERATE "generate" [
        ("count", "!integer|template", "How many trials there are."),
        ("seed", "integer|template", "The same seed gives the same arguments; 0 by default."),
        ("invalid", "boolean", "Whether each trial breaks the inputSchema in one place."),
    ]
    UNTIL "until" [
        ("check", "!expression", "When to stop."),
        ("every", "number", "Seconds between attempts; 0.25 by default."),
        ("attempts", "integer", "The most attempts; 80 by default."),
    ]
    REQUIRES "requires" [
        ("tools", "[string]", "Tools in the live catalog."),
        ("arguments", "[string]", "Properties of this tool's live inputSchema."),
        ("capabilities", "[string]", "Entries of this tool's `capabilities` list."),
        ("env", "[string]", "Variables that are set and not empty."),
        ("programs", "[string]", "Programs on PATH."),
    ]
    RUNG "rung" [
        ("when", "!expression", "A condition on the last reply."),
        ("arguments", "object|template", "Overrides the last arguments."),
        REQUIRED, DESCRIPTION,
    ]
    ANSWERS "answers" [
        ("elicitation", "[object|template]", "Results for `elicitation/create`. Each may have `when` and `defaults`."),
        ("sampling", "[object|string]", "Results for `sampling/createMessage`, or their texts. Each may have `when`."),
    ]
    ARTIFACT "artifact" [
        ("from", "!string", "The file to copy."),
        ("to", "string", "Its path in the run folder; artifacts/NAME by default."),
        ("parse", "=json,jsonl,text", "How to read it into `data`."),
        ("default", "any", "`data` if the file is not found."),
        DESCRIPTION,
    ]
    GATE "gate" [("check", "!expression|[expression]", "Clauses that must all be true."), BLOCKED_IF, DESCRIPTION,]
}
