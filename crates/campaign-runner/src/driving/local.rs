//! Work that goes on beside the calls: programs, requests to models, and questions to the operator.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::ApprovalNeeded;
use campaign_course::models::ModelRequest;
use campaign_evidence::events::{self, Event, LocalEnding};
use campaign_evidence::models::ModelEnding;
use campaign_mcp::Launch;
use campaign_os::Dir;
use tokio::sync::watch;

use crate::driving::exec;
use crate::driving::mailbox::{Mail, Mailbox};
use crate::host::{ApprovalRequest, Decision, Operator};

/// A CI job can have a terminal with nobody at it.
const APPROVAL_PATIENCE: Duration = Duration::from_secs(120);

/// Each piece of work sends one event when it ends. Dropping its switch makes it end soon.
#[derive(Default)]
pub struct LocalWork {
    cases: HashMap<String, watch::Sender<()>>,
    approval: Option<watch::Sender<()>>,
}

impl LocalWork {
    pub fn exec(
        &mut self,
        case: &str,
        launch: &Launch,
        locked: Option<&Dir>,
        limit: usize,
        mailbox: &Mailbox,
    ) -> io::Result<()> {
        let _entered = mailbox.runtime.enter();
        let mut switch = self.switch_for(case);
        let program = exec::start(launch, locked, limit, async move { drop(switch.changed().await) })?;
        let case = case.to_owned();
        let sender = mailbox.sender.clone();
        mailbox.runtime.spawn(async move {
            let ending = program.await;
            let _ = sender.send(Mail::Event(Instant::now(), Event::Returned { case, ending }));
        });
        Ok(())
    }

    pub fn await_model(
        &mut self,
        request: ModelRequest,
        reply: impl Future<Output = ModelEnding> + Send + 'static,
        mailbox: &Mailbox,
    ) {
        let mut switch = self.switch_for(&request.path);
        let (ModelRequest { path: case, sha256: request_sha256, .. }, sender) = (request, mailbox.sender.clone());
        mailbox.runtime.spawn(async move {
            let ending = tokio::select! {
                ending = reply => ending,
                _ = switch.changed() => ModelEnding::Aborted,
            };
            let _ = sender.send(Mail::Event(Instant::now(), Event::Replied { case, request_sha256, ending }));
        });
    }

    pub fn ask(&mut self, case: &str, question: String, operator: Arc<dyn Operator>, mailbox: &Mailbox) {
        let switch = self.switch_for(case);
        let case = case.to_owned();
        on_another_thread(mailbox, move || {
            let answer = operator.ask(&question, &|| switch.has_changed().is_err());
            Event::Returned {
                case,
                ending: answer.map_or(LocalEnding::Nothing, |answer| LocalEnding::Answered { answer }),
            }
        });
    }

    pub fn request_approval(&mut self, approval: ApprovalNeeded, operator: Arc<dyn Operator>, mailbox: &Mailbox) {
        let ApprovalNeeded { case, scope, arguments, warning } = approval;
        let request = ApprovalRequest { case, scope, arguments, warning };
        let switch = self.approval.insert(watch::Sender::new(())).subscribe();
        let began = Instant::now();
        on_another_thread(mailbox, move || {
            let give_up = || switch.has_changed().is_err() || began.elapsed() >= APPROVAL_PATIENCE;
            let decision = match operator.approve(&request, &give_up) {
                Decision::Once => events::Decision::Once,
                Decision::Scope => events::Decision::Scope,
                Decision::Everything => events::Decision::Everything,
                Decision::Deny => events::Decision::Deny,
            };
            Event::Decided { decision }
        });
    }

    /// Ends the work of a case, if it has not ended by itself.
    pub fn end(&mut self, case: &str) {
        self.cases.remove(case);
    }

    pub fn is_idle(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn withdraw_approval_request(&mut self) {
        self.approval = None;
    }

    fn switch_for(&mut self, case: &str) -> watch::Receiver<()> {
        let (switch, watcher) = watch::channel(());
        self.cases.insert(case.to_owned(), switch);
        watcher
    }
}

/// The operator's methods block, and calls in flight must go on meanwhile.
fn on_another_thread(mailbox: &Mailbox, work: impl FnOnce() -> Event + Send + 'static) {
    let sender = mailbox.sender.clone();
    mailbox.runtime.spawn_blocking(move || {
        let event = work();
        let _ = sender.send(Mail::Event(Instant::now(), event));
    });
}
