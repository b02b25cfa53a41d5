//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use campaign_evidence::LintName;
use clap::{Args, Parser, Subcommand, ValueEnum};

const OVERVIEW: &str = "\
Examples:
  campaign probe -- python3 server.py             Find bugs in a server
  campaign init && campaign run protocol.json     Try the built-in demo server
  campaign init -- npx -y some-mcp-server         Write a protocol for a server
  campaign verify validation                      Audit every run below a folder

Exit codes:
  0 passed or blocked; intact    1 failed; damaged; findings; differences
  2 bad usage or input           3 blocked, under --strict
  4 could not do the job         128+N stopped by signal N";

/// Runs experiment campaigns against MCP servers, and seals evidence that can be audited offline.
#[derive(Parser)]
#[command(name = "campaign", version, after_help = OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find bugs with generated calls; needs no cases, and prints the run folder
    #[command(
        override_usage = "campaign probe [OPTIONS] PROTOCOL|URL\n       campaign probe [OPTIONS] -- COMMAND...",
        after_help = "Examples:\n  campaign probe -- python3 server.py\n  campaign probe --write --save bugs.json protocol.json"
    )]
    Probe(Probe),
    /// Run, score and seal; prints each run folder
    #[command(
        after_help = "Examples:\n  campaign run protocol.json --set city=Paris\n  campaign run protocols/ --jobs 4 --shard 1/2 --junit junit.xml"
    )]
    Run(Run),
    /// Make one call and print its payload, or list the tools; keeps no evidence
    #[command(
        override_usage = "campaign call [OPTIONS] PROTOCOL|URL [TOOL [NAME=VALUE]...]\n       campaign call [OPTIONS] [TOOL [NAME=VALUE]...] -- COMMAND...",
        after_help = "Examples:\n  campaign call protocol.json\n  campaign call protocol.json add a=1 b=2\n  campaign call add a=1 b=2 -- python3 server.py"
    )]
    Call(Call),
    /// Print the value of an expression on a run, in a gate's scope
    #[command(after_help = "Example:\n  campaign eval RUN 'receipts.map(r, r.latency_seconds).max()'")]
    Eval {
        /// A run folder, a latest.json or a zip
        run: PathBuf,
        #[arg(allow_hyphen_values = true)]
        expression: String,
    },
    /// List the tools and arguments that these runs never called
    #[command(after_help = "Example:\n  campaign coverage validation")]
    Coverage {
        /// Runs, or folders above runs
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        json: Json,
    },
    /// Delete each experiment's oldest sealed runs, but never the one that latest.json names
    #[command(after_help = "Example:\n  campaign prune validation --keep 5 --dry-run")]
    Prune {
        #[arg(default_value = "validation")]
        folder: PathBuf,
        /// How many of the newest runs each experiment keeps
        #[arg(long, value_name = "N")]
        keep: usize,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
    /// Report every mistake in a protocol
    #[command(after_help = "Examples:\n  campaign check protocols/\n  campaign check --live protocol.json")]
    Check {
        /// Protocol files, or folders of them; with --live also a server's URL
        #[arg(required = true, value_name = "PROTOCOL")]
        protocols: Vec<PathBuf>,
        /// Also start the server, and check tool names and arguments against its catalog
        #[arg(long)]
        live: bool,
        /// Exit 1 if there are warnings
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        params: Params,
        #[command(flatten)]
        headers: Headers,
    },
    /// Audit runs offline: files, agreement, receipts, verdict and signature
    #[command(
        after_help = "Examples:\n  campaign verify validation --chain\n  campaign verify RUN --signers allowed_signers --inputs protocols/"
    )]
    Verify(Verify),
    /// Write a run, or a folder of runs, as one zip that every command can read
    #[command(
        after_help = "Examples:\n  campaign pack RUN --output run.zip\n  campaign pack validation --output evidence.zip"
    )]
    Pack {
        /// A run folder, a latest.json, or a folder above runs
        run: PathBuf,
        #[arg(long, value_name = "FILE.zip")]
        output: PathBuf,
    },
    /// Recompute a run's gates offline
    #[command(after_help = "Example:\n  campaign score RUN --protocol stricter.json")]
    Score {
        /// A run folder, a latest.json or a zip
        run: PathBuf,
        /// Score by this protocol in place of the run's own
        #[arg(long, value_name = "FILE")]
        protocol: Option<PathBuf>,
        #[command(flatten)]
        strict: Strict,
        #[command(flatten)]
        json: Json,
    },
    /// Seal what a killed run left behind, as failed
    #[command(after_help = "Example:\n  campaign seal validation/experiment_demo/real_mcp_20260801T100000Z")]
    Seal {
        run: PathBuf,
        /// Give a secret param of the run, so that its files can be searched for it
        #[arg(long, value_name = "NAME=VALUE")]
        set: Vec<String>,
    },
    /// Find credentials in files; prints the place and the rule, never the value
    #[command(after_help = "Example:\n  campaign scan validation logs/server.log")]
    Scan {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        json: Json,
    },
    /// Write manifest.json.sig with an SSH key
    #[command(after_help = "Example:\n  campaign sign RUN --key ~/.ssh/id_ed25519")]
    Sign {
        run: PathBuf,
        /// An OpenSSH private key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// List the runs below a folder, oldest first
    #[command(after_help = "Example:\n  campaign list validation/experiment_demo")]
    List {
        #[arg(default_value = "validation")]
        folder: PathBuf,
        #[command(flatten)]
        json: Json,
    },
    /// Show what happened in a run, or in one of its cases
    #[command(after_help = "Example:\n  campaign show validation/experiment_demo/latest.json write")]
    Show {
        /// A run folder, a latest.json or a zip
        run: PathBuf,
        /// A case, a step or a trial, such as task_1, task_1.judge or task_1#3
        case: Option<String>,
        /// Print the bodies of the case's requests to models, built anew from the record
        #[arg(long, requires = "case")]
        requests: bool,
    },
    /// Say whether run B reproduces run A, and if not, why; exits 1 if it does not
    #[command(after_help = "Example:\n  campaign diff published/latest.json validation/experiment_demo/latest.json")]
    Diff {
        a: PathBuf,
        b: PathBuf,
        /// Leave these places of each payload out, such as '$..id'
        #[arg(long, value_name = "JSONPATH")]
        ignore: Vec<String>,
        /// Hold figures to this share of their size, such as 0.05, and not to their intervals
        #[arg(long, value_name = "SHARE", value_parser = tolerance)]
        tolerance: Option<f64>,
        #[command(flatten)]
        json: Json,
    },
    /// Write a report of a run
    #[command(
        after_help = "Examples:\n  campaign report RUN --format html --output report.html\n  campaign report RUN --format markdown >> \"$GITHUB_STEP_SUMMARY\""
    )]
    Report(Report),
    /// Write a protocol from a server's catalog, or for the demo server
    #[command(
        after_help = "Examples:\n  campaign init\n  campaign init -- python3 server.py\n  campaign init https://example.org/mcp\n  campaign init --from .mcp.json --server github"
    )]
    Init(Init),
    /// Pin and compare a server's tools, prompts and resources
    #[command(subcommand, after_help = "Example:\n  campaign snapshot save protocol.json --output tools.snapshot.json")]
    Snapshot(Snapshot),
    /// Stand between an MCP client and a stdio server, and seal what they say
    #[command(
        after_help = "In the client's config, in place of the server's command:\n  campaign record --experiment agent --out /home/me/validation -- python3 server.py"
    )]
    Record(Record),
    /// Be an MCP server that answers from an intact run
    #[command(
        after_help = "Example:\n  campaign call add a=1 b=2 -- campaign serve RUN\n  campaign serve RUN --http 8000"
    )]
    Serve(Serve),
    /// Log in to a server that wants OAuth, and keep its tokens for later runs
    #[command(after_help = "Example:\n  campaign login https://mcp.example.com/mcp")]
    Login(Login),
    /// Revoke and delete the tokens of a login
    #[command(after_help = "Example:\n  campaign logout https://mcp.example.com/mcp")]
    Logout(Login),
    /// Print the JSON Schema of a protocol
    #[command(after_help = "Example:\n  campaign schema > protocol.schema.json")]
    Schema,
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(campaign completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Serve the built-in MCP server on stdin and stdout
    #[command(after_help = "Example:\n  campaign call echo text=hello -- campaign demo-server")]
    DemoServer {
        /// The only folder that its tools touch
        #[arg(long, default_value = ".", value_name = "DIR")]
        workspace: PathBuf,
    },
}

#[derive(Args)]
pub struct Json {
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Strict {
    /// Treat blocked as a failure
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
pub struct Params {
    /// Give a param its value
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct Server {
    /// Which of the protocol's `servers`; the first by default
    #[arg(long = "server", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(Args, Default)]
pub struct Headers {
    /// With a URL: a header to send, such as "Authorization: Bearer $TOKEN"
    #[arg(long, value_name = "NAME: VALUE")]
    pub header: Vec<String>,
}

#[derive(Args)]
pub struct Serve {
    /// A run folder, a latest.json or a zip
    pub run: PathBuf,
    #[command(flatten)]
    pub server: Server,
    /// Serve over HTTP and print the URL, in place of stdin and stdout [default: a free port on loopback]
    #[arg(long, value_name = "PORT|HOST:PORT", num_args = 0..=1, default_missing_value = "0")]
    pub http: Option<String>,
}

#[derive(Args)]
pub struct Login {
    /// A protocol whose server has `oauth`, or a server's URL
    #[arg(value_name = "PROTOCOL|URL")]
    pub target: String,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub params: Params,
}

#[derive(Args)]
pub struct Record {
    /// Names the evidence folder
    #[arg(long, value_name = "NAME")]
    pub experiment: String,
    /// Where the evidence goes
    #[arg(long, default_value = "validation", value_name = "DIR")]
    pub out: PathBuf,
    /// The run folder's name [default: real_mcp_ and the time]
    #[arg(long, value_name = "ID")]
    pub campaign_id: Option<String>,
    /// The server's URL, in place of a command
    #[arg(conflicts_with = "command")]
    pub url: Option<String>,
    #[command(flatten)]
    pub headers: Headers,
    /// The server's command
    #[arg(last = true, required_unless_present = "url")]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct Run {
    /// Protocol files, or folders of them
    #[arg(required = true, value_name = "PROTOCOL")]
    pub protocols: Vec<PathBuf>,
    /// The run folder's name [default: real_mcp_ and the time]
    #[arg(long, value_name = "ID")]
    pub campaign_id: Option<String>,
    /// Where the evidence goes
    #[arg(long, default_value = Run::DEFAULT_OUT, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub strict: Strict,
    #[command(flatten)]
    pub json: Json,
    /// Print only what is unmet, and the last line
    #[arg(long, short)]
    pub quiet: bool,
    /// Run only the matching cases and those that they need
    #[arg(long, value_name = "GLOB")]
    pub only: Vec<String>,
    /// As --only, for the cases with this tag
    #[arg(long, value_name = "TAG")]
    pub tag: Vec<String>,
    /// As --only, for what was unmet in the latest whole run
    #[arg(long, conflicts_with_all = ["only", "tag"])]
    pub failed: bool,
    /// Write the golden file of each case that is otherwise met; the run is partial
    #[arg(long)]
    pub update: bool,
    /// Grant a scope, such as click:delivery_mode=foreground, or all
    #[arg(long, value_name = "SCOPE")]
    pub approve: Vec<String>,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Sign each run with this OpenSSH private key
    #[arg(long, value_name = "KEY")]
    pub sign: Option<PathBuf>,
    /// Take over the finished rounds of this run, and run the rest
    #[arg(long, value_name = "RUN", conflicts_with_all = ["update", "failed", "shard"])]
    pub resume: Option<PathBuf>,
    /// Take the models' replies from this run; it needs no key, and the servers are called for real
    #[arg(long, value_name = "RUN")]
    pub replay_models: Option<PathBuf>,
    /// With --replay-models, go on as long as only tool results differ
    #[arg(long, requires = "replay_models")]
    pub replay_loosely: bool,
    /// How many protocols, or rounds of one, run at once
    #[arg(long, default_value = "1", value_name = "N")]
    pub jobs: NonZeroUsize,
    /// Run the Ith of N shares of the protocols, counting from 1
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<(usize, usize)>,
}

impl Run {
    pub const DEFAULT_OUT: &str = "validation";
}

#[derive(Args)]
pub struct Probe {
    /// A protocol, or a server's URL
    #[arg(value_name = "PROTOCOL|URL", required_unless_present = "command", conflicts_with = "command")]
    pub target: Option<String>,
    /// The server to start
    #[arg(last = true)]
    pub command: Vec<String>,
    /// Also call the tools that are not marked read-only, the destructive ones last
    #[arg(long)]
    pub write: bool,
    /// Call only the matching tools
    #[arg(long, value_name = "GLOB")]
    pub tools: Vec<String>,
    /// How many calls each tool gets
    #[arg(long, default_value = "100", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    pub count: u64,
    /// The same seed gives the same calls [default: a random one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=u64::MAX >> 11))]
    pub seed: Option<u64>,
    /// Write a protocol that fails until each finding is fixed
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Take this lint for no finding
    #[arg(long, value_name = "NAME", value_parser = clap::builder::PossibleValuesParser::new(LintName::NAMES))]
    pub allow: Vec<String>,
    /// The run folder's name [default: real_mcp_ and the time]
    #[arg(long, value_name = "ID")]
    pub campaign_id: Option<String>,
    /// Where the evidence goes
    #[arg(long, default_value = Run::DEFAULT_OUT, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub params: Params,
    #[command(flatten)]
    pub headers: Headers,
    /// Grant a scope, such as click:delivery_mode=foreground, or all
    #[arg(long, value_name = "SCOPE")]
    pub approve: Vec<String>,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    pub strict: Strict,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct Call {
    /// The protocol or a URL, unless there is a command; then the tool and its arguments
    #[arg(value_name = "WORD")]
    pub words: Vec<String>,
    /// The server to start, in place of a protocol's
    #[arg(last = true)]
    pub command: Vec<String>,
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub headers: Headers,
    #[command(flatten)]
    pub params: Params,
    /// Grant a scope, such as click:delivery_mode=foreground, or all
    #[arg(long, value_name = "SCOPE")]
    pub approve: Vec<String>,
}

#[derive(Args)]
pub struct Verify {
    /// Run folders, folders above runs, zips, manifest.json or latest.json files
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Demand a signature by a key in this OpenSSH allowed_signers file
    #[arg(long, value_name = "FILE")]
    pub signers: Option<PathBuf>,
    /// Demand this hash of manifest.json
    #[arg(long, value_name = "HEX", value_parser = sha256)]
    pub manifest_sha256: Option<String>,
    /// Compare the recorded inputs with the files here; the first DIR stands for the protocol's folder
    #[arg(long, value_name = "DIR")]
    pub inputs: Vec<PathBuf>,
    /// Exit 1 if a run is missing from the midst of an experiment, or if a link or latest.json is not as it was left
    #[arg(long)]
    pub chain: bool,
    /// Exit 1 unless every run is intact, made by campaign, not partial, and replayed from its events
    #[arg(long)]
    pub strict: bool,
    /// Demand this protocol, with its rows and golden files; give one for each experiment
    #[arg(long, value_name = "FILE")]
    pub protocol: Vec<PathBuf>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Html,
    Junit,
    Markdown,
    Csv,
    Sha256sums,
    InToto,
}

#[derive(Args)]
pub struct Report {
    /// A run folder, a latest.json or a zip
    pub run: PathBuf,
    #[arg(long)]
    pub format: Format,
    /// What a line of the CSV is of
    #[arg(long, value_parser = ["trial"])]
    pub by: Option<String>,
    /// Write here in place of stdout
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub strict: Strict,
}

#[derive(Args)]
pub struct Init {
    /// The URL of a server to reach over HTTP
    #[arg(value_name = "URL", conflicts_with_all = ["from", "command"])]
    pub address: Option<String>,
    /// The same
    #[arg(long, value_name = "URL", conflicts_with_all = ["from", "command", "address"])]
    pub url: Option<String>,
    #[command(flatten)]
    pub headers: Headers,
    /// The file to create
    #[arg(long, default_value = "protocol.json", value_name = "FILE")]
    pub output: PathBuf,
    /// Take the command from a config with mcpServers
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub from: Option<PathBuf>,
    /// Which server of that config
    #[arg(long, value_name = "NAME", requires = "from")]
    pub server: Option<String>,
    /// The server's command
    #[arg(last = true)]
    pub command: Vec<String>,
}

#[derive(Subcommand)]
pub enum Snapshot {
    /// Start a protocol's server and record what it offers
    Save {
        /// A protocol, or a server's URL
        protocol: PathBuf,
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        headers: Headers,
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        params: Params,
    },
    /// List what a snapshot holds, or the tool file of an agent harness
    Show {
        file: PathBuf,
        #[command(flatten)]
        json: Json,
    },
    /// List what changed from A to B; exits 1 if anything did
    Diff {
        a: PathBuf,
        b: PathBuf,
        #[command(flatten)]
        json: Json,
    },
}

fn tolerance(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|share: &f64| share.is_finite() && *share >= 0.0)
        .ok_or("it must be a number from 0, such as 0.05".to_owned())
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("write it as I/N with I from 1 to N, such as 2/3")
}

fn sha256(text: &str) -> Result<String, &'static str> {
    campaign_evidence::is_sha256(text)
        .then(|| text.to_ascii_lowercase())
        .ok_or("a SHA-256 hash is 64 hexadecimal digits")
}
