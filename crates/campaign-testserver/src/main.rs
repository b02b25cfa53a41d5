//! An MCP server that misbehaves on request. Flags choose how it starts and listens, and `tools.rs` how it answers.
//!
//! | flag | effect |
//! |---|---|
//! | `--era legacy\|modern\|dual` | Which handshakes it takes; `legacy` by default. `initialize` switches a dual one to the old era. |
//! | `--version V` | The revision that `initialize` chooses. |
//! | `--discover reject\|ignore\|die\|future\|needy\|fickle` | How it meets the probe. The last two are a modern server's errors. |
//! | `--think S` | Reads its first line at once, and then sleeps, as behind a wrapper. |
//! | `--no-list METHOD` | Refuses a list that it declares. |
//! | `--delay S`, `--crash TEXT`, `--banner HEX` | Sleeps, exits or prints before it serves. |
//! | `--tools JSON`, `--name TEXT`, `--pages empty\|repeat\|endless` | Its catalog, and how it is paged. |
//! | `--tasks yes` | Declares tasks. See `tasks.rs`. |
//! | `--on-cancel die`, `--stubborn yes` | Dies of a cancellation; ignores EOF and SIGTERM. |
//! | `--http PORT` | Serves HTTP on loopback, with a copy of itself for each session. See `http/mod.rs`. |

mod http;
mod methods;
mod pipes;
mod server;
mod tasks;
mod tools;

use std::time::Duration;

use crate::pipes::{emit, from_hex, receive, sleep_forever};
use crate::server::Server;

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let flags = args.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
    let mut server = Server { flags, ..Server::default() };
    if let Ok(port) = server.flag("--http").parse() {
        return http::serve(port, server.flags);
    }
    let stubborn = !server.flag("--stubborn").is_empty();
    if stubborn {
        let _ = signal_hook::flag::register(signal_hook::consts::SIGTERM, std::sync::Arc::default());
    }
    if !server.flag("--crash").is_empty() {
        eprintln!("{}", server.flag("--crash"));
        std::process::exit(7);
    }
    std::thread::sleep(Duration::from_secs_f64(server.flag("--delay").parse().unwrap_or(0.0)));
    emit(&from_hex(server.flag("--banner")));
    let mut thinking = Duration::from_secs_f64(server.flag("--think").parse().unwrap_or(0.0));
    while let Some(message) = receive() {
        std::thread::sleep(std::mem::take(&mut thinking));
        server.handle(&message);
    }
    if stubborn {
        sleep_forever();
    }
}
