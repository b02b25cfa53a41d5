//! The driver's link to one server, whichever way that is reached.

use campaign_evidence::StderrLog;
use campaign_mcp::http::HttpServer;
use campaign_mcp::{Inbox, Stdio, Transport};
use campaign_os::Dir;
use campaign_protocol::ServerId;
use campaign_redact::Redactor;

use crate::driving::mailbox::{Mail, Mailbox};
use crate::driving::stderr::Stderr;
use crate::planning::server_plan::ServerPlan;

pub struct ServerLink<'a> {
    pub plan: &'a ServerPlan,
    http: Option<HttpServer>,
    /// The current process, by its number.
    pub transport: Option<(u64, Box<dyn Transport>)>,
    pub stderr: Stderr,
}

impl<'a> ServerLink<'a> {
    pub fn new(plan: &'a ServerPlan, redactor: &std::sync::Arc<Redactor>, log: Option<StderrLog>) -> ServerLink<'a> {
        let launch = || Some(plan.launch.clone()).filter(|launch| !launch.command.is_empty());
        let secrets = ServerPlan::secrets(redactor);
        // The plan has tried this.
        let authorizer = plan.authorizer(secrets.clone()).and_then(Result::ok);
        let http = plan.endpoint.clone().map(|endpoint| HttpServer::new(endpoint, authorizer, launch(), secrets));
        ServerLink { plan, http, transport: None, stderr: Stderr::new(redactor.clone(), log) }
    }

    /// Starts a process, or over HTTP a session. The lock on `folder` lasts as long as a process that it starts.
    pub fn open(
        &mut self,
        server: ServerId,
        process: u64,
        folder: Option<&Dir>,
        mailbox: &Mailbox,
    ) -> std::io::Result<()> {
        let sender = mailbox.sender.clone();
        let inbox = Inbox::new(move |arrival| drop(sender.send(Mail::Server { server, process, arrival })));
        let limit = self.plan.setup.max_message_bytes;
        self.stderr.forget();
        let transport = match &mut self.http {
            Some(http) => http.open(limit, folder, &mailbox.runtime, inbox)?,
            None => Box::new(Stdio::spawn(&self.plan.launch, limit, folder, &mailbox.runtime, inbox)?),
        };
        self.transport = Some((process, transport));
        Ok(())
    }

    pub fn process(&self) -> Option<u64> {
        self.transport.as_ref().map(|(process, _)| *process)
    }

    pub fn if_open(&mut self, act: impl FnOnce(&mut dyn Transport)) {
        if let Some((_, transport)) = &mut self.transport {
            act(transport.as_mut());
        }
    }
}
