//! Everything that comes between the start of an attempt and its call: templates, the server, `requires`, approval.

use campaign_evidence::events::RenderedCall;
use campaign_evidence::{Action, Outcome};
use campaign_expr::{Rules, Scope, Shape, Template};
use campaign_protocol::Requires;
use serde_json::{Map, Value};

use super::attempt::{Attempt, Waiting};
use crate::approvals::Permission;
use crate::context::Context;
use crate::order::Order;
use crate::render;
use crate::secrets::WithSecrets;
use crate::server::{Readiness, Server};
use crate::session::{Answer, ELICITATION, Headers, Request, SAMPLING, Script, mirrored_arguments};

/// Why an attempt goes no further for now.
pub enum Halt {
    Wait(Waiting),
    Refuse(Outcome, String),
}

pub fn refusal_of_requirements(missing: &[String]) -> Halt {
    Halt::Refuse(Outcome::Unsupported, format!("it requires {}", missing.join(", ")))
}

/// Takes an attempt as far as it can go. It can be called again, and does not repeat what has been done.
pub fn advance(attempt: &mut Attempt, operator_is_busy: bool, run: &mut Context<'_>) -> Halt {
    match prepare(attempt, run) {
        Err(halt) => halt,
        Ok(call) => {
            let halt = launch(attempt, &call, operator_is_busy, run);
            attempt.call = Some(call);
            halt
        }
    }
}

fn prepare(attempt: &mut Attempt, run: &mut Context<'_>) -> Result<WithSecrets<RenderedCall>, Halt> {
    if attempt.call.is_none() {
        attempt.call = render_from_evidence(attempt, run).map(WithSecrets::from);
        attempt.was_rendered_here = attempt.call.is_some() && attempt.rendering(run).has_templates();
    }
    if attempt.call.is_none() {
        run.order(Order::Render { call: attempt.id, rung: attempt.rung });
        return Err(Halt::Wait(Waiting::Rendering));
    }
    let requirements = attempt.requirements(run);
    if !matches!(attempt.rendering(run).spec.call.action, Action::Exec | Action::Ask) {
        await_server(attempt, &requirements, run)?;
    }
    check_requirements(attempt, &requirements, run)?;
    attempt.call.take().ok_or(Halt::Wait(Waiting::Rendering))
}

/// A value made from harmless parts can still be a credential, and only the driver can redact it. That is no matter
/// for a call whose receipt is taken from the transcript, so the course renders only those itself.
fn render_from_evidence(attempt: &Attempt, run: &Context<'_>) -> Option<RenderedCall> {
    let rendering = attempt.rendering(run);
    let call = &rendering.spec.call;
    let shows_outside_the_transcript = matches!(call.action, Action::Exec | Action::Ask)
        || call.action == Action::Method && call.target.literal().is_none()
        || !attempt.requirements(run).is_empty()
        || !run.protocol.approvals.is_empty()
        || rendering.has_templated_answers();
    if shows_outside_the_transcript && rendering.has_templates() {
        return None;
    }
    rendering.from_evidence(&run.scorer.scope_of_call(attempt.id.case, attempt.id.trial()))
}

fn await_server(attempt: &mut Attempt, requirements: &[&Requires], run: &mut Context<'_>) -> Result<(), Halt> {
    let now = run.now;
    match run.server_of(attempt.id.case).make_ready(now) {
        Readiness::Ready => {}
        Readiness::Busy => return Err(Halt::Wait(Waiting::Server)),
        Readiness::Unavailable(why) => return Err(Halt::Refuse(Outcome::NotSent, why)),
    }
    let reads_catalog = |requires: &&Requires| {
        [&requires.tools, &requires.arguments, &requires.capabilities].iter().any(|names| !names.is_empty())
    };
    // An announcement of new tools can still be on its way, so nothing counts as missing by an earlier list.
    let for_requirements = requirements.iter().any(reads_catalog)
        && (run.server_of(attempt.id.case).has_stale_tools()
            || !missing_from_catalog(attempt, requirements, run).is_empty());
    attempt.call_flaw = call_flaw(attempt, run);
    let for_flaw = attempt.call_flaw.is_some()
        && run.protocol.rules >= Rules::Format2
        && !run.protocol.more_options(attempt.id.case).is_invalid;
    if (for_requirements || for_flaw || run.server_of(attempt.id.case).session.has_announced_other_tools())
        && !attempt.has_current_tools
    {
        attempt.has_current_tools = true;
        run.server_of(attempt.id.case).refresh_tools(now);
        return Err(Halt::Wait(Waiting::Server));
    }
    Ok(())
}

fn call_flaw(attempt: &Attempt, run: &mut Context<'_>) -> Option<String> {
    let call = &attempt.call.as_ref()?.redacted;
    let (tool, arguments) =
        render::tool_call(attempt.rendering(run).spec.call.action, &call.target.0, &call.arguments.0)?;
    run.server_of(attempt.id.case).tools.call_flaw(tool, arguments)
}

fn missing_from_catalog(attempt: &Attempt, requirements: &[&Requires], run: &Context<'_>) -> Vec<String> {
    let server = &run.servers[run.protocol.more_options(attempt.id.case).server];
    let tool = attempt.call.as_ref().and_then(|call| call.redacted.target.0.as_str());
    requirements.iter().flat_map(|requires| server.tools.missing(requires, tool)).collect()
}

fn check_requirements(attempt: &Attempt, requirements: &[&Requires], run: &mut Context<'_>) -> Result<(), Halt> {
    if attempt.meets_requirements || requirements.is_empty() {
        return Ok(());
    }
    let missing = missing_from_catalog(attempt, requirements, run);
    let variables: Vec<String> = requirements.iter().flat_map(|requires| requires.env.clone()).collect();
    let programs: Vec<String> = requirements.iter().flat_map(|requires| requires.programs.clone()).collect();
    if !variables.is_empty() || !programs.is_empty() {
        run.order(Order::LookFor { call: attempt.id, variables, programs });
        return Err(Halt::Wait(Waiting::Surroundings(missing)));
    }
    if missing.is_empty() { Ok(()) } else { Err(refusal_of_requirements(&missing)) }
}

fn launch(
    attempt: &mut Attempt,
    call: &WithSecrets<RenderedCall>,
    operator_is_busy: bool,
    run: &mut Context<'_>,
) -> Halt {
    let case = &run.protocol.cases[attempt.id.case];
    let action = case.spec.call.action;
    let server = run.protocol.more_options(attempt.id.case).server;
    let request = call.map(|call| render::request(action, &call.target.0, &call.arguments.0));
    let Some((method, params)) = &request.redacted else {
        run.order(local_order(attempt, action, call));
        return Halt::Wait(Waiting::LocalStart);
    };
    if attempt.approval.is_none() {
        match run.approvals.check(server, &case.name, method, params) {
            Permission::NotNeeded => {}
            Permission::Granted(approval) => attempt.approval = Some(approval),
            Permission::MustAsk(_) if operator_is_busy => return Halt::Wait(Waiting::Operator),
            Permission::MustAsk(consultation) => {
                let scope = consultation.scope.clone();
                run.order(Order::Consult(consultation));
                return Halt::Wait(Waiting::Approval { scope });
            }
        }
    }
    let request = request.into_map(Option::unwrap_or_default);
    attempt.method = request.map(|(method, _)| method.clone());
    attempt.generation = run.server_of(attempt.id.case).generation;
    let request = Request {
        method: attempt.method.clone(),
        params: request.into_map(|(_, params)| params),
        timeout: Some(call.redacted.timeout),
        script: Some(script(attempt, call, run)),
        mirrored: mirrored(action, call.real(), &run.servers[server]),
    };
    Halt::Wait(Waiting::Reply(run.servers[server].session.call(request, run.now)))
}

fn mirrored(action: Action, call: &RenderedCall, server: &Server) -> Headers {
    match render::tool_call(action, &call.target.0, &call.arguments.0).filter(|_| server.session.mirrors_arguments()) {
        Some((tool, Some(arguments))) => mirrored_arguments(server.tools.input_schema(tool), arguments),
        _ => Headers::new(),
    }
}

fn local_order(attempt: &Attempt, action: Action, call: &WithSecrets<RenderedCall>) -> Order {
    let text = |value| Template::text_of(value).into_owned();
    if action == Action::Ask {
        return Order::Ask { call: attempt.id, question: text(&call.redacted.target.0) };
    }
    Order::Exec { call: attempt.id, argv: call.real().target.0.as_array().into_iter().flatten().map(text).collect() }
}

fn script(attempt: &Attempt, call: &WithSecrets<RenderedCall>, run: &Context<'_>) -> Script {
    let elicitations = run.protocol.cases[attempt.id.case].spec.options.elicitation.len();
    let mut script = Script { wants_logs: run.protocol.reads_notifications, ..Script::default() };
    let mut reads = Shape::default();
    for (index, rule) in run.protocol.more_options(attempt.id.case).answers.iter().enumerate() {
        rule.when.iter().for_each(|when| reads.merge(when.reads()));
        script.answers.push(Answer {
            method: if index < elicitations { ELICITATION } else { SAMPLING },
            result: call.map(|call| call.answers.get(index).map(|answer| answer.0.clone()).unwrap_or_default()),
            when: rule.when.clone(),
            fills_defaults: rule.fills_defaults,
        });
    }
    let scope = run.scorer.scope_of_call(attempt.id.case, attempt.id.trial());
    let known = reads.names().filter_map(|(name, shape)| Some((name.to_owned(), shape.project(&*scope.get(name)?))));
    script.scope = Value::Object(known.collect::<Map<_, _>>());
    script
}
