//! The server of a recording: a program, or a bridge to a URL. Both have three pipes.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::events::ServerSetup;
use campaign_mcp::http::{Authorizer, Bridge, BridgeHandle, Endpoint, HttpServer};
use campaign_mcp::{Exit, Launch, Process};
use campaign_os::{Dir, Pipe};
use campaign_protocol::oauth::OAuth;
use campaign_redact::Redactor;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::planning::server_plan::ServerPlan;

/// A server that is reached, and not started. It holds real values.
pub struct Hosted {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub uses_login: bool,
}

pub enum Upstream {
    Program(Process),
    Bridge(BridgeHandle, watch::Receiver<Option<Exit>>),
}

/// Its stdin, stdout and stderr.
pub type Pipes = [File; 3];

impl Upstream {
    pub fn start(launch: &Launch, folder: &Dir, runtime: &Handle) -> io::Result<(Upstream, Pipes)> {
        let _entered = runtime.enter();
        let (process, stdin, stdout, stderr) = Process::spawn_holding(launch, Some(folder))?;
        #[cfg(unix)]
        let pipes = [stdin.into_owned_fd()?, stdout.into_owned_fd()?, stderr.into_owned_fd()?];
        #[cfg(windows)]
        let pipes = [stdin.into_owned_handle()?, stdout.into_owned_handle()?, stderr.into_owned_handle()?];
        Ok((Upstream::Program(process), pipes.map(File::from)))
    }

    /// The bridge is in this process, so that `redactor` learns its tokens and cookies.
    pub fn reach(hosted: &Hosted, redactor: &Arc<Redactor>, runtime: &Handle) -> io::Result<(Upstream, Pipes)> {
        let endpoint = Endpoint::new(&hosted.url, &hosted.headers, None, false).map_err(io::Error::other)?;
        let secrets = ServerPlan::secrets(redactor);
        let authorizer = hosted.uses_login.then(|| Authorizer::new(&endpoint, OAuth::default(), None, secrets.clone()));
        let server = HttpServer::new(endpoint, authorizer.transpose().map_err(io::Error::other)?, None, secrets);
        let [(input, stdin), (stdout, output), (stderr, log)] = [io::pipe()?, io::pipe()?, io::pipe()?];
        let (bridge, handle) =
            Bridge::open(server, ServerSetup::default().max_message_bytes, runtime, input, [output, log])?;
        let (tell, exit) = watch::channel(None);
        let run = move || tell.send_replace(Some(Exit { code: Some(i32::from(!bridge.run())), signal: None }));
        std::thread::Builder::new().stack_size(8 << 20).spawn(run)?;
        Ok((Upstream::Bridge(handle, exit), [Pipe::from(stdin), stdout.into(), stderr.into()].map(File::from)))
    }

    pub fn when_exited(&self, runtime: &Handle, tell: impl FnOnce() + Send + 'static) {
        match self {
            Upstream::Program(process) => {
                let exited = process.exited();
                runtime.spawn(async move {
                    exited.await;
                    tell();
                });
            }
            Upstream::Bridge(_, exit) => {
                let mut exit = exit.clone();
                runtime.spawn(async move {
                    drop(exit.wait_for(Option::is_some).await);
                    tell();
                });
            }
        }
    }

    pub async fn stop(&self, patience: Duration) -> Exit {
        match self {
            Upstream::Program(process) => process.stop(Duration::ZERO, tokio::time::sleep(patience)).await,
            Upstream::Bridge(handle, exit) => {
                handle.stop();
                let mut exit = exit.clone();
                drop(tokio::time::timeout(patience, exit.wait_for(Option::is_some)).await);
                exit.borrow().unwrap_or_default()
            }
        }
    }
}
