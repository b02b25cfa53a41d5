//! One attempt at a case: from templates to a receipt that is not yet numbered or redacted.

use std::time::{Duration, Instant};

use campaign_evidence::{Action, Outcome, Receipt, now};
use campaign_expr::Template;
use campaign_mcp::{Connection, Ending, Launch, Recorder, Request, Script};
use campaign_protocol::{Call, CaseId, Requires, settings};
use campaign_wire::{is_tool_error, payload_of};
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::scope::Templates;

/// Why an attempt ended without a reply.
pub type Refusal = (Outcome, String);

/// A receipt that has only the call in it.
pub fn render_call(call: &Call, templates: &Templates<'_>) -> Result<Receipt, String> {
    let key = call.action.name();
    let target = match call.action {
        Action::Exec => templates.read(key, &call.target, settings::argv)?.into(),
        _ => templates.read(key, &call.target, settings::name)?.into(),
    };
    let arguments = call.arguments.as_ref().map(|arguments| render_arguments(arguments, templates)).transpose()?;
    Ok(receipt_of(call.action, target, arguments))
}

fn render_arguments(arguments: &Template, templates: &Templates<'_>) -> Result<Value, String> {
    let arguments = templates.render("arguments", arguments)?;
    settings::object(&arguments).map(|()| arguments).map_err(|why| format!("`arguments` {why}"))
}

/// A receipt for a call whose templates were not rendered.
pub fn unrendered(call: &Call) -> Receipt {
    let arguments = call.arguments.as_ref().map(|arguments| arguments.literal().cloned().unwrap_or_default());
    receipt_of(call.action, call.target.literal().cloned().unwrap_or_default(), arguments)
}

fn receipt_of(action: Action, target: Value, arguments: Option<Value>) -> Receipt {
    let (tool, target) =
        if action == Action::Tool { (target.as_str().map(str::to_owned), Value::Null) } else { (None, target) };
    Receipt { action, tool, target, arguments: arguments.unwrap_or_else(|| json!({})), ..Receipt::default() }
}

pub fn refuse(receipt: &mut Receipt, (outcome, message): Refusal) {
    (receipt.outcome, receipt.error) = (outcome, json!({"message": message}));
}

/// What is needed to send a case, besides its receipt.
struct Sending<'a> {
    id: CaseId,
    timeout: Duration,
    script: Script,
    requires: Vec<&'a Requires>,
    on_sent: &'a dyn Fn(),
}

impl Driver<'_> {
    pub(crate) async fn attempt(&self, id: CaseId, rung: usize, on_sent: &dyn Fn()) -> Receipt {
        let (mut receipt, sent) = match self.prepare(id, rung, on_sent) {
            Err(why) => (unrendered(&self.protocol.cases[id].spec.call), Err(self.lacking_input(id, why))),
            Ok((mut receipt, sending)) => {
                let sent = self.send(&mut receipt, sending).await;
                (receipt, sent)
            }
        };
        if let Err(refusal) = sent {
            refuse(&mut receipt, refusal);
        }
        Receipt { rung, ..receipt }
    }

    /// A case that needs data from an `unsupported` or `denied` one is `unsupported` too.
    pub(crate) fn lacking_input(&self, id: CaseId, why: String) -> Refusal {
        let scorer = self.scorer.borrow();
        match self.protocol.cases[id].spec.inputs().find_map(|input| scorer.unavailable_input(input)) {
            Some(needed) => (
                Outcome::Unsupported,
                format!("it needs data from the case {}, which could not run", self.protocol.cases[needed].name),
            ),
            None => (Outcome::NotSent, why),
        }
    }

    fn prepare<'s>(&'s self, id: CaseId, rung: usize, on_sent: &'s dyn Fn()) -> Result<(Receipt, Sending<'s>), String> {
        let spec = &self.protocol.cases[id].spec;
        let rungs = &spec.options.escalate[..rung];
        self.with_templates(Some(id), |templates| {
            let mut receipt = render_call(&spec.call, templates)?;
            for overrides in rungs.iter().filter_map(|rung| rung.arguments.as_ref()) {
                let overrides = render_arguments(overrides, templates)?;
                overrides
                    .as_object()
                    .into_iter()
                    .flatten()
                    .for_each(|(key, value)| receipt.arguments[key] = value.clone());
            }
            let timeout = spec
                .options
                .timeout
                .as_ref()
                .map(|timeout| templates.read("timeout", timeout, settings::timeout))
                .transpose()?;
            let answers = |list: &[Template], read: fn(&Value) -> settings::Checked<Value>| {
                list.iter().map(|answer| templates.read("answers", answer, read)).collect::<Result<_, _>>()
            };
            let script = Script {
                elicitation: answers(&spec.options.elicitation, settings::elicitation_answer)?,
                sampling: answers(&spec.options.sampling, settings::sampling_answer)?,
                ..Script::default()
            };
            let requires =
                spec.options.requires.iter().chain(rungs.last().and_then(|rung| rung.requires.as_ref())).collect();
            Ok((
                receipt,
                Sending { id, timeout: timeout.unwrap_or(self.plan.default_timeout), script, requires, on_sent },
            ))
        })
    }

    async fn send(&self, receipt: &mut Receipt, sending: Sending<'_>) -> Result<(), Refusal> {
        let request = receipt.request().map(|(method, params)| (method.to_owned(), params));
        let Some((method, params)) = request else {
            self.check_requirements(receipt, &sending.requires)?;
            return self.act_locally(receipt, sending).await;
        };
        let connection = self.connect().await?;
        if !sending.requires.is_empty() {
            self.server.refresh_tools(&connection).await;
            self.check_requirements(receipt, &sending.requires)?;
        }
        let name = &self.protocol.cases[sending.id].name;
        let approval =
            self.approvals.obtain(name, (&method, &params), self.host, &self.plan.redactor, self.signals()).await;
        receipt.approval =
            approval.map_err(|scope| (Outcome::Denied, format!("not approved; allow it with --approve {scope}")))?;
        self.call(&connection, receipt, (&method, params), sending).await
    }

    fn check_requirements(&self, receipt: &Receipt, requires: &[&Requires]) -> Result<(), Refusal> {
        let (tools, launch) = (self.server.tools(), &self.plan.server.launch);
        let find = |name: &str| tools.iter().find(|tool| tool["name"] == name);
        let tool = receipt.tool.as_deref().and_then(find).unwrap_or(&Value::Null);
        let is_set = |name: &str| {
            launch
                .variable(name)
                .map(ToOwned::to_owned)
                .or(std::env::var_os(name))
                .is_some_and(|value| !value.is_empty())
        };
        let mut missing = Vec::new();
        for requires in requires {
            let mut check = |what: &str, names: &[String], has: &dyn Fn(&str) -> bool| {
                missing.extend(names.iter().filter(|name| !has(name)).map(|name| format!("the {what} {name}")));
            };
            check("tool", &requires.tools, &|name| find(name).is_some());
            check("argument", &requires.arguments, &|name| tool["inputSchema"]["properties"].get(name).is_some());
            check("capability", &requires.capabilities, &|name| {
                tool["capabilities"].as_array().is_some_and(|list| list.iter().any(|has| has == name))
            });
            check("variable", &requires.env, &is_set);
            check("program", &requires.programs, &|name| launch.find(name).is_some());
        }
        if missing.is_empty() {
            Ok(())
        } else {
            Err((Outcome::Unsupported, format!("it requires {}", missing.join(", "))))
        }
    }

    fn why_given_up(&self, timeout: Duration) -> String {
        if self.is_stopping() {
            "the run was interrupted".into()
        } else {
            format!("no answer within {} s", timeout.as_secs_f64())
        }
    }

    async fn call(
        &self,
        connection: &Connection,
        receipt: &mut Receipt,
        (method, params): (&str, Value),
        sending: Sending<'_>,
    ) -> Result<(), Refusal> {
        let Sending { id, timeout, script, on_sent, .. } = sending;
        receipt.server_generation = self.server.generation();
        let meanwhile = async {
            // By the next turn the request has left.
            tokio::task::yield_now().await;
            self.writer.borrow_mut().prepare_receipt();
            self.pause(timeout).await;
        };
        let exchange = timed(receipt, connection.call(Request { method, params, script, on_sent }, meanwhile)).await;
        let case = &self.protocol.cases[id];
        if exchange.script.elicitation.len() + exchange.script.sampling.len() > 0 {
            self.journal.warn(format!("the server did not ask for all the `answers` of the case {}", case.name));
        }
        (receipt.request_ids, receipt.interactions) = (exchange.ids, exchange.script.interactions);
        match exchange.ending {
            Ending::Result(result) => {
                receipt.outcome = if is_tool_error(&result) { Outcome::ToolError } else { Outcome::Ok };
                (receipt.payload, receipt.result) = (payload_of(method, &result, case.spec.decode), result);
            }
            Ending::Error(error) => (receipt.outcome, receipt.error) = (Outcome::RpcError, error),
            Ending::BadReply(why) => {
                self.server.suspect();
                return Err((Outcome::BadReply, why));
            }
            Ending::Cancelled => {
                self.server.suspect();
                return Err((Outcome::Timeout, self.why_given_up(timeout)));
            }
            Ending::ServerExit(exit) => {
                let stderr = self.server.stderr_ending(connection);
                receipt.outcome = Outcome::ServerExit;
                receipt.error = json!({"message": format!("the server {exit}"), "exit_code": exit.code, "signal": exit.signal, "stderr": stderr});
            }
        }
        Ok(())
    }

    async fn act_locally(
        &self,
        receipt: &mut Receipt,
        Sending { timeout, on_sent, .. }: Sending<'_>,
    ) -> Result<(), Refusal> {
        on_sent();
        let server = &self.plan.server;
        let payload = if receipt.action == Action::Ask {
            let question = self.plan.redactor.quiet().text(&Template::text_of(&receipt.target)).into_owned();
            let asking =
                self.host.consult(timeout, self.signals(), move |operator, give_up| operator.ask(&question, give_up));
            json!({"answer": timed(receipt, asking).await.ok_or((Outcome::Denied, "no answer came on stdin".to_owned()))?})
        } else {
            let mut argv = settings::argv(&receipt.target).map_err(|why| (Outcome::NotSent, why))?;
            let launch = Launch {
                command: argv.remove(0),
                args: argv,
                cwd: server.launch.base.clone(),
                ..server.launch.clone()
            };
            timed(receipt, crate::exec::exec(&launch, server.max_message_bytes, self.pause(timeout))).await.map_err(
                |(outcome, why)| {
                    (
                        outcome,
                        if outcome == Outcome::Timeout {
                            format!("{why}: {}", self.why_given_up(timeout))
                        } else {
                            why
                        },
                    )
                },
            )?
        };
        receipt.outcome = Outcome::Ok;
        if let Some(code) = payload.get("exit_code").filter(|code| **code != 0) {
            refuse(receipt, (Outcome::ToolError, format!("the program exited with status {code}")));
        }
        (receipt.result, receipt.payload) = (payload.clone(), payload);
        Ok(())
    }
}

async fn timed<T>(receipt: &mut Receipt, work: impl Future<Output = T>) -> T {
    receipt.started_at = now();
    let started = Instant::now();
    let output = work.await;
    receipt.latency_seconds = started.elapsed().as_micros() as f64 / 1e6;
    output
}
