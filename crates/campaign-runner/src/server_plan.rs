//! The `server` section with its templates rendered.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use campaign_mcp::{Client, Era, Launch};
use campaign_protocol::{Loaded, settings};
use campaign_redact::Secrets;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::plan::declare;
use crate::scope::Templates;

pub struct ServerPlan {
    pub launch: Launch,
    /// How messages name the program.
    pub label: String,
    pub era: Era,
    pub startup_timeout: Duration,
    pub restarts: u64,
    pub max_message_bytes: usize,
    pub client: Client,
    pub on_start: Vec<(String, Value)>,
}

impl ServerPlan {
    pub fn with_defaults(launch: Launch) -> ServerPlan {
        ServerPlan {
            label: launch.command.clone(),
            launch,
            era: Era::Auto,
            startup_timeout: Duration::from_secs(60),
            restarts: 3,
            max_message_bytes: 64 << 20,
            client: Client::default(),
            on_start: Vec::new(),
        }
    }
}

/// Also adds the secrets in the server's environment to `secrets`.
pub fn resolve_server(loaded: &Loaded, templates: &Templates<'_>, secrets: &mut Secrets) -> Result<ServerPlan, String> {
    let protocol = &loaded.protocol;
    macro_rules! setting {
        ($key:literal, $read:expr) => {
            protocol
                .server
                .settings
                .get($key)
                .map(|template| templates.read(concat!("server.", $key), template, $read))
                .transpose()?
        };
    }
    let inherited = setting!("inherit_env", settings::inheritance).flatten();
    let inherits =
        |name: &OsString| inherited.as_ref().is_none_or(|names| names.iter().any(|kept| name == kept.as_str()));
    let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().filter(|(name, _)| inherits(name)).collect();
    for (name, value) in setting!("env", settings::environment).unwrap_or_default() {
        let Some(value) = value else {
            env.remove(&OsString::from(name));
            continue;
        };
        if protocol.secrets.env.contains(&name) {
            declare(&value.as_str().into(), secrets).map_err(|why| format!("the value of server.env.{name} {why}"))?;
        } else if !loaded.json.contains(Value::from(value.as_str()).to_string().trim_matches('"')) {
            // A literal has already been judged harmless with the rest of the protocol's text.
            secrets.add_variable(&name, &value);
        }
        env.insert(name.into(), value.into());
    }
    let mut server = ServerPlan::with_defaults(Launch {
        command: setting!("command", settings::name).unwrap_or_default(),
        args: setting!("args", settings::words).unwrap_or_default(),
        cwd: setting!("cwd", settings::name).map_or_else(|| loaded.dir.clone(), |cwd| loaded.dir.join(cwd)),
        base: loaded.dir.clone(),
        env,
    });
    if protocol.server.settings.get("command").is_some_and(|command| command.literal().is_none()) {
        // A template can give a path of this machine, which the evidence must not hold.
        server.label = server.label.rsplit('/').next().unwrap_or_default().to_owned();
    }
    server.era = [Era::Auto, Era::Legacy, Era::Modern]
        [setting!("era", |era| settings::choice(era, &settings::ERAS)).unwrap_or(0)];
    server.startup_timeout = setting!("startup_timeout", settings::timeout).unwrap_or(server.startup_timeout);
    server.restarts = setting!("restarts", settings::count).unwrap_or(server.restarts);
    let max_message_bytes =
        setting!("max_message_bytes", settings::positive).and_then(|bytes| usize::try_from(bytes).ok());
    server.max_message_bytes = max_message_bytes.unwrap_or(server.max_message_bytes);
    let options = || protocol.cases.iter().map(|case| &case.spec.options);
    server.client = Client {
        roots: setting!("roots", settings::roots)
            .map(|roots| roots.into_iter().map(|(place, name)| root(&loaded.dir, place, name)).collect()),
        elicitation: options().any(|options| !options.elicitation.is_empty()),
        sampling: options().any(|options| !options.sampling.is_empty()),
    };
    for call in &protocol.server.on_start {
        let receipt = crate::attempt::render_call(call, templates).map_err(|why| format!("server.on_start: {why}"))?;
        server.on_start.extend(receipt.request().map(|(method, params)| (method.to_owned(), params)));
    }
    Ok(server)
}

fn root(base: &Path, place: String, name: Option<String>) -> Value {
    const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let path: PathBuf = base.join(&place).components().collect();
    let uri = if place.contains("://") {
        place
    } else {
        format!("file://{}", utf8_percent_encode(&path.to_string_lossy(), IN_PATH))
    };
    name.map_or_else(|| json!({"uri": uri}), |name| json!({"uri": uri, "name": name}))
}
