//! A session over HTTP as a [`Transport`]: its start, the order of its messages, and its end.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::session::{CANCEL_TASK, Routing};
use campaign_os::Dir;
use hyper::body::Bytes;
use reqwest::Method;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::endpoint::Endpoint;
use super::link::Link;
use super::oauth::Authorizer;
use super::posting::post;
use super::program::Program;
use super::secrets::Secrets;
use super::streams;
use crate::process::{Exit, Launch};
use crate::transport::{Inbox, News, Transport};

const TICK: Duration = Duration::from_millis(10);
/// How long a notification or a response may hold up the next message, and a farewell the end of a session.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long the first request waits for the stream on which the server can ask things.
const LISTEN_PATIENCE: Duration = Duration::from_millis(500);

/// A server at a URL, over all its sessions.
pub struct HttpServer {
    endpoint: Endpoint,
    authorizer: Option<Arc<Authorizer>>,
    secrets: Secrets,
    /// Present if the runner starts it.
    launch: Option<Launch>,
    /// It outlives a session that it has forgotten.
    program: Option<Arc<Program>>,
}

impl HttpServer {
    pub fn new(
        endpoint: Endpoint,
        authorizer: Option<Authorizer>,
        launch: Option<Launch>,
        secrets: Secrets,
    ) -> HttpServer {
        HttpServer { endpoint, authorizer: authorizer.map(Arc::new), secrets, launch, program: None }
    }

    /// Begins a session, and starts the program unless it runs. See [`crate::Process::spawn_holding`] for `locked`.
    pub fn open(
        &mut self,
        limit: usize,
        locked: Option<&Dir>,
        runtime: &Handle,
        inbox: Inbox,
    ) -> io::Result<Box<dyn Transport>> {
        let _entered = runtime.enter();
        self.program.take_if(|program| program.process.exit().is_some());
        if let (Some(launch), None) = (&self.launch, &self.program) {
            if is_listening(&self.endpoint) {
                return Err(io::Error::other(
                    "something else listens on its port; stop that, or use `${{ run.port }}`",
                ));
            }
            self.program = Some(Arc::new(Program::spawn(launch, locked, &inbox)?));
        }
        let link = Arc::new(Link {
            endpoint: self.endpoint.clone(),
            authorizer: self.authorizer.clone(),
            secrets: self.secrets.clone(),
            cookies: Default::default(),
            program: self.program.clone(),
            limit,
            inbox,
            runtime: runtime.clone(),
            state: Default::default(),
            is_closed: watch::Sender::new(false),
        });
        let is_free = Arc::new(watch::Sender::new(self.program.is_none()));
        if let Some(program) = self.program.clone() {
            link.spawn(watch_program(link.clone(), program, is_free.clone()));
        }
        Ok(Box::new(Http { link, is_free, requests: HashMap::new(), hurry: Arc::default() }))
    }
}

/// Otherwise a run could test another program than the one that it started.
fn is_listening(endpoint: &Endpoint) -> bool {
    let mut addresses = endpoint.url.socket_addrs(|| None).unwrap_or_default().into_iter();
    addresses.any(|address| std::net::TcpStream::connect_timeout(&address, LISTEN_PATIENCE).is_ok())
}

/// Lets messages go once the program answers, and reports its exit.
async fn watch_program(link: Arc<Link>, program: Arc<Program>, is_free: Arc<watch::Sender<bool>>) {
    let coming_up = async {
        while TcpStream::connect(link.endpoint.address()).await.is_err() {
            sleep(TICK).await;
        }
        is_free.send_replace(true);
        link.tell(News::Writable).await;
        std::future::pending().await
    };
    let exit = tokio::select! { exit = program.ended() => exit, never = coming_up => never };
    link.tell(News::Ended(exit)).await;
}

struct Http {
    link: Arc<Link>,
    /// False until the server answers, and while a notification or a response is on its way, which nothing may overtake.
    is_free: Arc<watch::Sender<bool>>,
    requests: HashMap<u64, JoinHandle<()>>,
    hurry: Arc<Notify>,
}

impl Transport for Http {
    fn try_send(&mut self, line: &[u8], routing: &Routing) -> Option<Instant> {
        if !*self.is_free.borrow() || self.link.state().is_lost {
            return None;
        }
        let began = Instant::now();
        let link = self.link.clone();
        let body = Bytes::copy_from_slice(line);
        let owned_routing = routing.clone();
        let posting = self.link.spawn(async move { post(&link, body, &owned_routing).await });
        // Nobody waits for the reply to a cancellation, so a stop could overtake it.
        match routing.id.filter(|_| routing.method != CANCEL_TASK) {
            Some(request) => {
                self.requests.retain(|_, posting| !posting.is_finished());
                self.requests.insert(request, posting);
            }
            None => {
                self.is_free.send_replace(false);
                let ends_the_greeting = routing.method == "notifications/initialized";
                self.link.spawn(free_after(self.link.clone(), posting, ends_the_greeting, self.is_free.clone()));
            }
        }
        Some(began)
    }

    fn close(&mut self, request: u64) {
        self.requests.remove(&request).iter().for_each(JoinHandle::abort);
    }

    fn stop(&mut self, patience: Duration) {
        // Without patience it is being replaced. If all that it lost is the session, the next one finds it as it is.
        let keeps_program = patience.is_zero() && self.link.state().is_lost;
        self.link.runtime.spawn(stop(self.link.clone(), self.is_free.subscribe(), keeps_program, self.hurry.clone()));
    }

    fn hurry(&mut self) {
        self.hurry.notify_one();
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.link.is_closed.send_replace(true);
    }
}

async fn free_after(
    link: Arc<Link>,
    posting: JoinHandle<()>,
    ends_the_greeting: bool,
    is_free: Arc<watch::Sender<bool>>,
) {
    let _ = timeout(PATIENCE, posting).await;
    if ends_the_greeting && link.state().message_url.is_none() {
        let (opened, known) = oneshot::channel();
        link.spawn(streams::listen(link.clone(), opened));
        let _ = timeout(LISTEN_PATIENCE, known).await;
    }
    is_free.send_replace(true);
    link.tell(News::Writable).await;
}

async fn stop(link: Arc<Link>, mut is_free: watch::Receiver<bool>, keeps_program: bool, hurry: Arc<Notify>) {
    let has_exited = link.program.as_ref().is_some_and(|program| program.process.exit().is_some());
    let farewell = async {
        // A cancellation may still be on its way.
        if link.state().version.is_some() {
            let _ = timeout(PATIENCE, async { drop(is_free.wait_for(|is_free| *is_free).await) }).await;
        }
        link.is_closed.send_replace(true);
        let has_session = {
            let state = link.state();
            state.session_id.is_some() && !state.is_lost
        };
        if has_session && !has_exited {
            let _ = timeout(PATIENCE, link.send(Method::DELETE, streams::session_headers(&link), None, None)).await;
        }
    };
    tokio::select! { () = farewell => {}, () = hurry.notified() => hurry.notify_one() }
    link.is_closed.send_replace(true);
    let mut exit = Exit::default();
    if let Some(program) = link.program.as_ref().filter(|_| !keeps_program || has_exited) {
        exit = program.process.stop(Duration::ZERO, hurry.notified()).await;
        program.drain_log().await;
    }
    link.tell(News::Stopped(exit)).await;
}
