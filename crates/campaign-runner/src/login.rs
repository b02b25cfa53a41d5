//! `login` and `logout`.

use std::sync::Arc;
use std::time::Duration;

use campaign_mcp::http::Person;
use campaign_protocol::oauth::OAuth;
use campaign_protocol::{Loaded, ServerId};
use serde_json::Value;

use crate::driving::mailbox::{Clock, Mailbox};
use crate::error::Error;
use crate::host::{Event, Host};
use crate::live::{catalog_in, plan_in_scratch};
use crate::options::Options;
use crate::planning::server_plan::ServerPlan;

/// A little more than the wait for the redirect, so that the message is the one of that wait.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(330);

/// Has `person` log in to a server, and reads its catalog with the new token.
pub fn login(
    loaded: &Loaded,
    server: ServerId,
    options: &Options,
    host: &Host,
    person: Arc<dyn Person>,
) -> Result<Value, Error> {
    plan_in_scratch(loaded, server, options, |mut plan| {
        let of_server = &mut plan.servers[server];
        if of_server.oauth.is_none() {
            return Err(Error::Usage(r#"the server has no `oauth`; give it a `url` and `"oauth": true`"#.into()));
        }
        of_server.person = Some(person);
        of_server.setup.startup_timeout += TIME_TO_LOG_IN;
        catalog_in(&plan, loaded, server, host)
    })
}

/// Forgets the tokens of a server. False if there were none. If they cannot be revoked, that is a warning.
pub fn logout(loaded: &Loaded, server: ServerId, options: &Options, host: &Host) -> Result<bool, Error> {
    plan_in_scratch(loaded, server, options, |mut plan| {
        host.listener.hear(Event::Secrets(&plan.redactor));
        let of_server = &mut plan.servers[server];
        of_server.oauth.get_or_insert_with(OAuth::default);
        let authorizer = of_server.authorizer(ServerPlan::secrets(&plan.redactor));
        let unable = |error: campaign_mcp::http::AuthError| Error::Unable(error.to_string());
        let authorizer = authorizer.ok_or_else(|| Error::Usage("the server has no `url`".into()))?.map_err(unable)?;
        let revoked = Mailbox::open(Clock::start())?.runtime.block_on(authorizer.log_out()).map_err(unable)?;
        if let Some(Err(why)) = &revoked {
            let warning = format!("the tokens are deleted here, but hold until they expire: {why}");
            host.listener.hear(Event::Warning(&plan.redactor.quiet().text(&warning)));
        }
        Ok(revoked.is_some())
    })
}
