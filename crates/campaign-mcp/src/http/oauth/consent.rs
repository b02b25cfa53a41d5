//! Takes the authorization URL to a browser or a person, and waits for the redirect.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use super::error::AuthError;
use crate::http::listener::{answer_all, whole_body};

const PATH: &str = "/callback";
const PATIENCE: Duration = Duration::from_secs(300);

/// Who runs `login`.
pub trait Person: Send + Sync {
    /// The command that opens `url` for them, if there is one.
    fn browser(&self, url: &str) -> Option<Vec<String>>;

    fn show(&self, url: &str);

    /// The next line that they paste. It blocks, and must return soon after `give_up` says so.
    fn pasted(&self, give_up: &dyn Fn() -> bool) -> Option<String>;
}

/// The parameters of a redirect.
pub type Redirect = HashMap<String, String>;

fn redirect_in(query: &str) -> Option<Redirect> {
    let redirect: Redirect = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    Some(redirect).filter(|redirect| redirect.contains_key("code") || redirect.contains_key("error"))
}

pub struct Consent {
    listener: TcpListener,
    pub redirect_uri: String,
}

impl Consent {
    pub async fn listen(port: Option<u16>) -> Result<Consent, AuthError> {
        let unable = |error| AuthError::Login(format!("the port of its redirect cannot be opened ({error})"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await.map_err(unable)?;
        let redirect_uri = format!("http://{}{PATH}", listener.local_addr().map_err(unable)?);
        Ok(Consent { listener, redirect_uri })
    }

    /// `browser` is the protocol's.
    pub async fn get(
        self,
        url: &str,
        browser: Option<&[String]>,
        person: Option<Arc<dyn Person>>,
    ) -> Result<Redirect, AuthError> {
        let (tell, mut redirects) = mpsc::unbounded_channel();
        let own_browser = browser.map(|argv| open(&[argv, &[url.to_owned()]].concat(), true));
        if let Some(person) = person {
            person.show(url);
            // If this one fails, they can still open the URL themselves.
            drop(person.browser(url).filter(|_| browser.is_none()).map(|argv| open(&argv, false)));
            let tell = tell.clone();
            std::thread::spawn(move || take_pasted(&*person, &tell));
        }
        let listening = answer_all(self.listener, move |request| {
            let redirect = request.uri().query().filter(|_| request.uri().path() == PATH).and_then(redirect_in);
            let mut response = Response::new(whole_body("campaign has the answer. You can close this page.\n"));
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
            match redirect {
                Some(redirect) => drop(tell.send(redirect)),
                None => {
                    response =
                        Response::builder().status(StatusCode::NOT_FOUND).body(whole_body("")).unwrap_or(response)
                }
            }
            std::future::ready(response)
        });
        tokio::select! {
            biased;
            Some(redirect) = redirects.recv() => Ok(redirect),
            never = listening => match never {},
            why = failure_of(own_browser) => Err(AuthError::Login(why)),
            () = tokio::time::sleep(PATIENCE) => Err(AuthError::Login("no redirect came within 5 minutes".to_owned())),
        }
    }
}

/// Its output could show the code, so nobody gets it.
fn open(argv: &[String], ends_with_the_login: bool) -> std::io::Result<Child> {
    let (program, args) = argv.split_first().ok_or(std::io::ErrorKind::NotFound)?;
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.kill_on_drop(ends_with_the_login).spawn()
}

/// A browser that exits well may have passed the URL on to another.
async fn failure_of(browser: Option<std::io::Result<Child>>) -> String {
    match browser {
        Some(Err(error)) => return format!("`oauth.browser` cannot be started ({error})"),
        Some(Ok(mut child)) => {
            if let Ok(status) = child.wait().await
                && !status.success()
            {
                return format!("`oauth.browser` ended before the redirect ({status})");
            }
        }
        None => {}
    }
    std::future::pending().await
}

fn take_pasted(person: &dyn Person, tell: &mpsc::UnboundedSender<Redirect>) {
    while let Some(line) = person.pasted(&|| tell.is_closed()) {
        let query = line.trim().split_once('?').map_or(line.trim(), |(_, query)| query);
        if let Some(redirect) = redirect_in(query.split('#').next().unwrap_or_default()) {
            return drop(tell.send(redirect));
        }
    }
}
