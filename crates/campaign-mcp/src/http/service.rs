//! A helper program of a run, from its start to its stop.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use campaign_os::Dir;
use reqwest::StatusCode;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::endpoint::{Endpoint, cause_of};
use super::program::Program;
use crate::process::{Exit, Launch};
use crate::transport::Inbox;

const BETWEEN_LOOKS: Duration = Duration::from_millis(20);
/// A request that hangs must not use up the time of those after it.
const ONE_LOOK: Duration = Duration::from_secs(5);

/// How to tell that a service is ready.
#[derive(Clone)]
pub enum Readiness {
    /// On loopback.
    PortAccepts(u16),
    Answers200(Box<Endpoint>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Wish {
    Run,
    Stop,
    /// Without a grace period.
    Kill,
}

pub enum ServiceNews {
    Ready,
    /// With what the last look found.
    NeverReady(String),
    /// By itself.
    Ended(Exit),
    /// Always the last.
    Stopped,
}

/// Starts the program, whose output goes to `log`. The future watches over it until `wish` says to stop.
pub fn start_service<T: Fn(Instant, ServiceNews) + Send + Sync>(
    launch: &Launch,
    (readiness, patience): (Readiness, Duration),
    locked: Option<&Dir>,
    log: &Inbox,
    mut wish: watch::Receiver<Wish>,
    tell: T,
) -> io::Result<impl Future<Output = ()> + Send + use<T>> {
    let program = Program::spawn(launch, locked, log)?;
    Ok(async move {
        let has_failed = tokio::select! {
            failure = watch_over(&program, &readiness, patience, &tell) => {
                tell(Instant::now(), failure);
                true
            }
            () = wished(&mut wish, Wish::Stop) => false,
        };
        // It may have ended just before the stop, with its log still being read.
        if let Some(exit) = program.process.exit().filter(|_| !has_failed) {
            program.drain_log().await;
            tell(Instant::now(), ServiceNews::Ended(exit));
        }
        wished(&mut wish, Wish::Stop).await;
        program.process.stop(Duration::ZERO, wished(&mut wish, Wish::Kill)).await;
        program.drain_log().await;
        tell(Instant::now(), ServiceNews::Stopped);
    })
}

async fn wished(wish: &mut watch::Receiver<Wish>, at_least: Wish) {
    drop(wish.wait_for(|wish| *wish >= at_least).await);
}

/// Ends only when the service fails.
async fn watch_over(
    program: &Program,
    readiness: &Readiness,
    patience: Duration,
    tell: &impl Fn(Instant, ServiceNews),
) -> ServiceNews {
    let mut last_found = "no answer came".to_owned();
    let until_ready = async {
        while let Err(found) = timeout(ONE_LOOK, readiness.look()).await.unwrap_or(Err("no answer came".to_owned())) {
            last_found = found;
            sleep(BETWEEN_LOOKS).await;
        }
    };
    let is_ready = tokio::select! {
        in_time = timeout(patience, until_ready) => in_time.is_ok(),
        exit = program.ended() => return ServiceNews::Ended(exit),
    };
    if !is_ready {
        return ServiceNews::NeverReady(last_found);
    }
    tell(Instant::now(), ServiceNews::Ready);
    ServiceNews::Ended(program.ended().await)
}

impl Readiness {
    async fn look(&self) -> Result<(), String> {
        match self {
            Readiness::PortAccepts(port) => {
                let addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, *port)), (Ipv6Addr::LOCALHOST, *port).into()];
                let connected = TcpStream::connect(&addresses[..]).await;
                connected.map(drop).map_err(|_| "its port accepts no connection".to_owned())
            }
            Readiness::Answers200(endpoint) => match endpoint.client.get(endpoint.url.clone()).send().await {
                Ok(response) if response.status() == StatusCode::OK => Ok(()),
                Ok(response) => Err(format!("`ready` answered {}", response.status())),
                Err(error) => Err(format!("`ready` was not reached: {}", cause_of(error))),
            },
        }
    }
}
