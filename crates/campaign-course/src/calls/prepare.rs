//! Everything that comes between the start of a call and its sending: templates, the server, `requires`, approval.

use campaign_evidence::events::RenderedCall;
use campaign_evidence::{Action, Outcome};
use campaign_expr::{Rules, Scope, Shape, Template};
use campaign_protocol::Requires;
use serde_json::{Map, Value};

use super::open_call::{OpenCall, Waiting};
use crate::approvals::Permission;
use crate::context::Context;
use crate::order::Order;
use crate::secrets::WithSecrets;
use crate::servers::server::{Readiness, Server};
use crate::session::TaskUse;
use crate::session::{Answer, ELICITATION, Headers, Request, SAMPLING, Script, mirrored_arguments};
use crate::templates::render::{self, Rendering};

/// Why a call goes no further for now.
pub enum Halt {
    Wait(Waiting),
    Refuse(Outcome, String),
}

pub fn refusal_of_requirements(missing: &[String]) -> Halt {
    Halt::Refuse(Outcome::Unsupported, format!("it requires {}", missing.join(", ")))
}

/// Takes a call as far as it can go. It can be called again, and does not repeat what has been done.
pub fn advance<'p>(open: &mut OpenCall<'p>, operator_is_busy: bool, run: &mut Context<'p>) -> Halt {
    match prepare(open, run) {
        Err(halt) => halt,
        Ok(call) => {
            let halt = launch(open, &call, operator_is_busy, run);
            open.checked.rendered = Some(call);
            halt
        }
    }
}

fn prepare<'p>(open: &mut OpenCall<'p>, run: &mut Context<'p>) -> Result<WithSecrets<RenderedCall>, Halt> {
    if let Some(rendering) = open.rendering.filter(|_| open.checked.rendered.is_none()) {
        let Some(call) = render_from_evidence(open, rendering, run) else {
            let (path, root, bindings) = (open.place.path(run), open.place.root, open.place.bindings.clone());
            run.order(Order::Render { path, root, call: rendering, bindings });
            return Err(Halt::Wait(Waiting::Rendering));
        };
        open.checked.rendered = Some(call.into());
        open.checked.was_rendered_here = rendering.has_templates();
    }
    if let Some((call, drawn)) = open.checked.rendered.as_mut().zip(open.place.drawn.take()) {
        call.absorb(drawn, |call, mut drawn| {
            let pinned = call.arguments.0.as_object().cloned().unwrap_or_default();
            drawn.as_object_mut().into_iter().for_each(|drawn| drawn.extend(pinned.clone()));
            call.arguments.0 = drawn;
        });
    }
    let requirements = open.requirements();
    if !matches!(open.action, Action::Exec | Action::Ask) {
        await_server(open, &requirements, run)?;
    }
    check_requirements(open, &requirements, run)?;
    open.checked.rendered.take().ok_or(Halt::Wait(Waiting::Rendering))
}

/// A value made from harmless parts can still be a credential, and only the driver can redact it. That is no matter
/// for a call whose receipt is taken from the transcript, so the course renders only those itself.
fn render_from_evidence<'p>(open: &OpenCall<'p>, rendering: Rendering<'p>, run: &Context<'p>) -> Option<RenderedCall> {
    let call = rendering.call;
    let shows_outside_the_transcript = matches!(call.action, Action::Exec | Action::Ask)
        || call.action == Action::Method && call.target.literal().is_none()
        || !open.requirements().is_empty()
        || !run.protocol.approvals.is_empty()
        || rendering.has_templated_answers();
    if shows_outside_the_transcript && rendering.has_templates() {
        return None;
    }
    rendering.from_evidence(&run.board.scope(&open.place.bindings.redacted))
}

fn await_server<'p>(open: &mut OpenCall<'p>, requirements: &[&Requires], run: &mut Context<'p>) -> Result<(), Halt> {
    let now = run.now;
    if run.servers[open.server].is_absent() {
        return Err(refusal_of_requirements(&run.servers[open.server].setup().missing));
    }
    match run.servers[open.server].make_ready(now, open.place.is_on_schedule) {
        Readiness::Ready => {}
        Readiness::Busy => return Err(Halt::Wait(Waiting::Server)),
        Readiness::Unavailable(why) => return Err(Halt::Refuse(Outcome::NotSent, why)),
    }
    let reads_catalog = |requires: &&Requires| {
        [&requires.tools, &requires.arguments, &requires.capabilities].iter().any(|names| !names.is_empty())
    };
    let reads_tools = requirements.iter().any(reads_catalog);
    // An announcement of new tools can still be on its way, so what is missing is looked for in a new list.
    let is_missing = reads_tools && !missing_from_catalog(open, requirements, run).is_empty();
    open.checked.call_flaw = call_flaw(open, run);
    open.checked.unusable_schema = run.servers[open.server].tools.unusable.take();
    let is_flawed = open.checked.call_flaw.is_some() && run.protocol.rules >= Rules::Format2 && !open.may_be_flawed();
    let server = &mut run.servers[open.server];
    let is_suspect = is_missing || is_flawed || reads_tools && server.has_stale_tools();
    if !open.checked.has_current_tools
        && (server.session.has_announced_other_tools()
            || !open.checked.refused_ids.is_empty()
            || is_suspect && server.tools.may_list_on_suspicion(run.protocol.evidence_rules))
    {
        open.checked.has_current_tools = true;
        run.servers[open.server].refresh_tools(now);
        return Err(Halt::Wait(Waiting::Server));
    }
    open.checked.wants_task = open.wants_task(run);
    if open.checked.wants_task && !run.servers[open.server].tools.has_tasks {
        return Err(refusal_of_requirements(&["tasks, which the server does not declare".to_owned()]));
    }
    Ok(())
}

fn call_flaw<'p>(open: &OpenCall<'p>, run: &mut Context<'p>) -> Option<String> {
    let call = &open.checked.rendered.as_ref()?.redacted;
    let (tool, arguments) = render::tool_call(open.action, &call.target.0, &call.arguments.0)?;
    run.servers[open.server].tools.call_flaw(tool, arguments, run.protocol.evidence_rules)
}

fn missing_from_catalog<'p>(open: &OpenCall<'p>, requirements: &[&Requires], run: &Context<'p>) -> Vec<String> {
    let server = &run.servers[open.server];
    let tool = open.checked.rendered.as_ref().and_then(|call| call.redacted.target.0.as_str());
    requirements.iter().flat_map(|requires| server.tools.missing(requires, tool, run.protocol.evidence_rules)).collect()
}

fn check_requirements<'p>(open: &OpenCall<'p>, requirements: &[&Requires], run: &mut Context<'p>) -> Result<(), Halt> {
    if open.checked.meets_requirements || requirements.is_empty() {
        return Ok(());
    }
    let missing = missing_from_catalog(open, requirements, run);
    let variables: Vec<String> = requirements.iter().flat_map(|requires| requires.env.clone()).collect();
    let programs: Vec<String> = requirements.iter().flat_map(|requires| requires.programs.clone()).collect();
    if !variables.is_empty() || !programs.is_empty() {
        run.order(Order::CheckRequirements { path: open.place.path(run), server: open.server, variables, programs });
        return Err(Halt::Wait(Waiting::RequirementCheck(missing)));
    }
    if missing.is_empty() { Ok(()) } else { Err(refusal_of_requirements(&missing)) }
}

fn launch<'p>(
    open: &mut OpenCall<'p>,
    call: &WithSecrets<RenderedCall>,
    operator_is_busy: bool,
    run: &mut Context<'p>,
) -> Halt {
    let action = open.action;
    let server = open.server;
    let request = call.map(|call| render::request(action, &call.target.0, &call.arguments.0));
    let Some((method, params)) = &request.redacted else {
        run.order(local_order(open, call, run));
        return Halt::Wait(Waiting::LocalStart);
    };
    if open.checked.approval.is_none() {
        match run.approvals.check(server, &open.place.names(), method, params) {
            Permission::NotNeeded => {}
            Permission::Granted(approval) => open.checked.approval = Some(approval),
            Permission::MustAsk(_) if operator_is_busy => return Halt::Wait(Waiting::Operator),
            Permission::MustAsk(request) => {
                let scope = request.scope.clone();
                run.order(Order::RequestApproval(request));
                return Halt::Wait(Waiting::Approval { scope });
            }
        }
    }
    let request = request.into_map(Option::unwrap_or_default);
    let method = request.map(|(method, _)| method.clone());
    let generation = run.servers[server].generation;
    let request = Request {
        method: method.clone(),
        params: request.into_map(|(_, params)| params),
        timeout: Some(call.redacted.timeout),
        script: Some(script(open, call, run)),
        mirrored: [mirrored(action, call.real(), &run.servers[server]), open.place.def().headers.clone()].concat(),
        tasks: match action {
            _ if open.checked.wants_task => TaskUse::Wanted,
            Action::Method => TaskUse::AsResult,
            _ => TaskUse::IfMade,
        },
    };
    let ticket = run.servers[server].session.call(request, run.now);
    Halt::Wait(Waiting::Reply { ticket, method, generation })
}

fn mirrored(action: Action, call: &RenderedCall, server: &Server) -> Headers {
    match render::tool_call(action, &call.target.0, &call.arguments.0).filter(|_| server.session.mirrors_arguments()) {
        Some((tool, Some(arguments))) => mirrored_arguments(server.tools.input_schema(tool), arguments),
        _ => Headers::new(),
    }
}

fn local_order<'p>(open: &OpenCall<'p>, call: &WithSecrets<RenderedCall>, run: &Context<'p>) -> Order<'p> {
    let path = open.place.path(run);
    let text = |value| Template::text_of(value).into_owned();
    if open.action == Action::Ask {
        return Order::Ask { path, question: text(&call.redacted.target.0) };
    }
    Order::Exec {
        path,
        def: open.place.def(),
        argv: call.real().target.0.as_array().into_iter().flatten().map(text).collect(),
    }
}

fn script<'p>(open: &OpenCall<'p>, call: &WithSecrets<RenderedCall>, run: &Context<'p>) -> Script {
    let answers = &open.place.def().answers;
    let mut script = Script { wants_logs: run.protocol.reads_notifications, ..Script::default() };
    let mut reads = Shape::default();
    for (index, rule) in answers.rules.iter().enumerate() {
        rule.when.iter().for_each(|when| reads.merge(when.reads()));
        script.answers.push(Answer {
            method: if index < answers.elicitation.len() { ELICITATION } else { SAMPLING },
            result: call.map(|call| call.answers.get(index).map(|answer| answer.0.clone()).unwrap_or_default()),
            when: rule.when.clone(),
            fills_defaults: rule.fills_defaults,
        });
    }
    let scope = run.board.scope(&open.place.bindings.redacted);
    let known = reads.names().filter_map(|(name, shape)| Some((name.to_owned(), shape.project(&*scope.get(name)?))));
    script.scope = Value::Object(known.collect::<Map<_, _>>());
    script
}
