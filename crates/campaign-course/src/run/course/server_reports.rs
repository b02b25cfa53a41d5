//! What it means for the run when a server comes up, ends a call or fails.

use campaign_evidence::LintName;
use campaign_protocol::ServerId;
use campaign_score::unused_defaults;

use super::{Course, Phase};
use crate::lints::of_catalog;
use crate::lints::quoting::Fault;
use crate::order::Order;
use crate::servers::server::ServerReport;

impl Course<'_> {
    fn on_fault(&mut self, server: ServerId, fault: Fault, request: Option<u64>) {
        let lint = self.tree.calls.recent.blame(server, request, fault, &self.run);
        self.run.lint(&lint);
    }

    pub(super) fn on_report(&mut self, server: ServerId, report: ServerReport) {
        let protocol = self.run.protocol;
        match report {
            ServerReport::Order(Order::Warn(text)) => {
                self.run.order(Order::Warn(
                    protocol.server_name(server).map(|name| format!("{name}: ")).unwrap_or_default() + &text,
                ));
            }
            ServerReport::Order(order) => self.run.order(order),
            ServerReport::Sent(ticket) => self.tree.calls.on_sent(server, ticket),
            ServerReport::Finished(ticket, exchange) => {
                self.tree.calls.on_exchange(server, ticket, *exchange, &mut self.run)
            }
            ServerReport::CameUp(catalog) if self.run.servers[server].generation == 1 => {
                self.run.board.set_catalog(server, protocol.server_name(server), catalog.redacted.clone());
                let lints = if protocol.evidence_rules.has_lints() {
                    of_catalog::lints_of(&catalog.redacted)
                } else {
                    Vec::new()
                };
                self.run.order(Order::Catalog(server, catalog));
                lints.iter().for_each(|lint| self.run.lint(lint));
                self.run
                    .orders
                    .extend(unused_defaults(&self.run.board.input_schemas, protocol).into_iter().map(Order::Warn));
            }
            ServerReport::CameUp(_) => {}
            ServerReport::Crashed(how) => {
                let crash = format!("{} {how}, between calls or at its end", self.run.describe(server));
                if protocol.is_strict_with(server) {
                    self.record.incomplete.push(format!("{crash}; \"lenient\": true in `server` lets that pass"));
                }
                self.on_fault(
                    server,
                    Fault::new(LintName::Crash, "died between calls or at its end", &format!("it {how}")),
                    None,
                );
            }
            ServerReport::Fault(fault, request) => self.on_fault(server, fault, request),
            ServerReport::StartFailed(why) if self.phase == Phase::Starting => self.never_came_up(server, &why),
            ServerReport::StartFailed(why) if self.run.restarting == Some(server) => {
                self.record.incomplete.push(format!("a `restart` step failed: {why}"));
            }
            ServerReport::StartFailed(why) => self.tree.calls.on_start_failed(server, &why, &mut self.run),
        }
    }
}
