//! The turns of one conversation.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::events::{Json, RenderedCall};
use campaign_evidence::models::{Message, Role, Stop, Usage};
use campaign_evidence::{Action, Outcome, Receipt, whole_microseconds};
use campaign_protocol::ServerId;
use campaign_protocol::agents::{Agent, AgentPlan, FollowUp, ModelId};
use campaign_score::FlowTally;
use campaign_wire::Decode;
use serde_json::{Value, json};

use super::discovery::{Search, search};
use super::log::{End, Log};
use super::request::{Progress, Request};
use super::tools::{LiveTools, Refresh};
use crate::calls::{Called, Wanted};
use crate::context::Context;
use crate::models::chat::Chat;
use crate::models::refusals::Failure;
use crate::models::results::{ToolResult, result_of};
use crate::models::toolbox::DISCOVER_TOOLS;
use crate::models::{Finish, Reply, ToolCall, embeddings};
use crate::nodes::node::{Answer, Input, Next};
use crate::nodes::settle::{Route, label, settle};
use crate::order::Order;
use crate::place::Place;
use crate::receipt::{self, Cutoff};
use crate::templates::prompts::Prompts;

const MAX_CALLS_IN_A_TURN: usize = 1000;
/// The model that plays the user has its own side of the conversation, and that must begin with the other side.
const GREETING: &str = "Hello! How can I help you?";

/// What the node waits for. `None` if it can go on at once, and an error once the conversation is over.
type Step<'p> = Result<Option<Next<'p>>, End>;

#[derive(Default)]
enum State {
    #[default]
    Ready,
    /// The model has answered, and the user is next.
    Answered,
    Requesting(Request, Purpose),
    /// With the id that the model gave the call.
    Calling(String, ServerId),
    /// The driver redacts what the scripted user says.
    Saying,
}

enum Purpose {
    Turn,
    UserTurn,
    Embeddings(ModelId, Vec<String>),
}

pub struct Talk<'p> {
    place: Place<'p>,
    follow_up: Option<&'p FollowUp>,
    plan: AgentPlan,
    began: Duration,
    state: State,
    chat: Chat,
    user: Option<Chat>,
    tools: LiveTools,
    /// Of the last reply: the calls that are yet to be made, and the results of the others.
    pending: VecDeque<ToolCall>,
    results: Vec<ToolResult>,
    log: Log,
}

impl<'p> Talk<'p> {
    pub fn new(place: Place<'p>, agent: &'p Agent, plan: AgentPlan, run: &Context<'p>) -> Self {
        let setups = &run.models.setups;
        let mut chat = Chat::new(plan.model, &setups[plan.model], plan.system.as_deref(), plan.answer_schema.as_ref());
        chat.say("user", &plan.prompt);
        let mut user =
            plan.user.as_ref().map(|user| Chat::new(user.model, &setups[user.model], user.system.as_deref(), None));
        if let Some(user) = &mut user {
            user.say("user", GREETING);
            user.say("assistant", &plan.prompt);
        }
        let mut log = Log::default();
        log.messages.extend(plan.system.clone().map(|system| Message::written(Role::System, system)));
        log.messages.push(Message::written(Role::User, plan.prompt.clone()));
        Talk {
            place,
            follow_up: agent.follow_up.as_ref(),
            tools: LiveTools::new(agent, &plan, run),
            plan,
            began: run.now,
            state: State::Ready,
            chat,
            user,
            pending: VecDeque::new(),
            results: Vec::new(),
            log,
        }
    }

    pub fn resume(&mut self, mut input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        loop {
            match self.step(mem::replace(&mut input, Input::Continue), stopped_by, run) {
                Ok(Some(next)) => return next,
                Ok(None) => {}
                Err(end) => return self.end(&end, run),
            }
        }
    }

    fn step(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Step<'p> {
        match (mem::take(&mut self.state), input, stopped_by) {
            (State::Requesting(mut request, purpose), input, _) => {
                match request.resume(input, stopped_by, &mut self.log, run) {
                    Progress::Done(result) => self.take_response(purpose, result, run).map(|()| None),
                    Progress::Pending(next) => self.wait_in(State::Requesting(request, purpose), next),
                }
            }
            (State::Calling(id, server), Input::Called(called), _) => {
                let lost =
                    called.draft.redacted.trouble().filter(|_| called.draft.redacted.outcome == Outcome::NotSent);
                self.add_call(id, *called, Route::Server(server), run);
                // The model did nothing wrong, and cannot go on as it would have.
                lost.filter(|_| stopped_by.is_none())
                    .map_or(Ok(None), |why| Err(Failure::new(Outcome::NotSent, why).into()))
            }
            (State::Saying, Input::Answer(Answer::Prompts(values)), _) => {
                self.hear_user(Message::written(
                    Role::User,
                    values[Prompts::SAY].as_str().unwrap_or_default().to_owned(),
                ));
                Ok(None)
            }
            (State::Answered, ..) => self.after_answer(stopped_by, run),
            (State::Ready, _, Some(cutoff)) | (State::Saying, _, Some(cutoff @ Cutoff::Kill)) => {
                Err(self.log.cut_by(cutoff).into())
            }
            (State::Ready, _, None) => match self.pending.pop_front() {
                Some(call) => self.begin_call(call, run),
                None => self.begin_turn(run),
            },
            (state, ..) => self.wait_in(state, Next::Wait),
        }
    }

    fn wait_in(&mut self, state: State, next: Next<'p>) -> Step<'p> {
        self.state = state;
        Ok(Some(next))
    }

    fn begin_turn(&mut self, run: &mut Context<'p>) -> Step<'p> {
        if self.log.turns >= self.plan.max_turns {
            return Err(End::Stopped(Stop::MaxTurns));
        }
        match self.tools.refresh(&self.plan, run)? {
            Refresh::WaitFor(server) => return Ok(Some(Next::WaitForServer(server))),
            Refresh::Changed => self.chat.offer(self.tools.toolbox.offered()),
            Refresh::Unchanged => {}
        }
        if !self.results.is_empty() {
            self.chat.add_results(mem::take(&mut self.results));
        }
        let request = Request::new(self.chat.request(self.place.path(run)), self.chat.tool_count());
        self.state = State::Requesting(request, Purpose::Turn);
        Ok(None)
    }

    fn take_response(
        &mut self,
        purpose: Purpose,
        result: Result<(Value, Usage), Failure>,
        run: &mut Context<'p>,
    ) -> Result<(), End> {
        match (purpose, result) {
            (Purpose::Turn, Err(failure))
                if failure.http_status == Some(400)
                    && failure.message.contains("thinking")
                    && self.chat.drop_stale_thinking() =>
            {
                self.log.retries.push(failure.message);
                Ok(())
            }
            (_, Err(failure)) => Err(failure.into()),
            (Purpose::Turn, Ok((body, usage))) => {
                let reply = read(&mut self.chat, body, usage, run)?;
                self.take_turn(reply, usage, run)
            }
            (Purpose::UserTurn, Ok((body, usage))) => self.take_user_turn(body, usage, run),
            (Purpose::Embeddings(model, texts), Ok((body, _))) => {
                let why = || {
                    format!("the model {} gave no embedding for each of {} texts", run.model_name(model), texts.len())
                };
                let vectors =
                    embeddings::vectors_in(&body, texts.len()).ok_or_else(|| Failure::new(Outcome::BadReply, why()))?;
                run.models.embeddings.extend(texts.into_iter().map(|text| (model, text)).zip(vectors));
                Ok(())
            }
        }
    }

    fn take_turn(&mut self, reply: Reply, usage: Usage, run: &Context<'p>) -> Result<(), End> {
        let Reply { text, reasoning, calls, finish } = reply;
        if calls.len() > MAX_CALLS_IN_A_TURN {
            return Err(Failure::new(Outcome::BadReply, "the reply has more calls than the limit of 1,000").into());
        }
        let (first, model) = (self.log.calls.redacted.len(), Some(run.model_name(self.plan.model).to_owned()));
        self.log.turns += 1;
        self.log.messages.push(Message {
            role: Role::Assistant,
            text,
            reasoning,
            calls: (first..first + calls.len()).collect(),
            model,
            usage,
        });
        self.pending = calls.into();
        match finish {
            _ if !self.pending.is_empty() => {}
            Finish::Pause => {}
            Finish::Answer => self.state = State::Answered,
            Finish::Length => return Err(End::Stopped(Stop::Length)),
            Finish::Refusal => return Err(End::Stopped(Stop::Refusal)),
        }
        Ok(())
    }

    fn begin_call(&mut self, call: ToolCall, run: &mut Context<'p>) -> Step<'p> {
        let toolbox = &self.tools.toolbox;
        let is_search = call.name == DISCOVER_TOOLS && toolbox.has_hidden_tools();
        let why = match (toolbox.find(&call.name), &call.arguments) {
            (None, _) if !is_search => format!("there is no tool {}", json!(call.name)),
            (Some((_, false)), _) => {
                format!("the tool {} is not available; `{DISCOVER_TOOLS}` finds more tools", json!(call.name))
            }
            (_, Err(given)) => format!("the arguments are no whole JSON object: {}", campaign_json::preview(given)),
            (None, Ok(arguments)) => match arguments["need"].as_str().filter(|need| !need.trim().is_empty()) {
                Some(need) => return self.search(need.to_owned(), call, run),
                None => "`need` must say what you need to do".to_owned(),
            },
            (Some((tool, true)), Ok(arguments)) => {
                let timeout = self.plan.timeout.map_or(run.default_timeout, whole_microseconds);
                let (target, arguments) = (Json(tool.name.as_str().into()), Json(arguments.clone()));
                let wanted =
                    Wanted::Chosen(tool.server, RenderedCall { target, arguments, timeout, answers: Vec::new() });
                return self
                    .wait_in(State::Calling(call.id, tool.server), Next::Call(Box::new((self.place.clone(), wanted))));
            }
        };
        self.refuse_call(call, &why, run);
        Ok(None)
    }

    fn search(&mut self, need: String, call: ToolCall, run: &mut Context<'p>) -> Step<'p> {
        let Some(discover) = &self.plan.discover else { return Ok(None) };
        match search(&need, discover, &mut self.tools.toolbox, &mut run.models) {
            Search::Needs(model, texts) => {
                self.pending.push_front(call);
                let request = embeddings::request(self.place.path(run), model, &run.models.setups[model], &texts);
                self.state = State::Requesting(Request::new(request, 0), Purpose::Embeddings(model, texts));
            }
            Search::Found(result) => {
                let mut found =
                    receipt::asking(Action::Tool, DISCOVER_TOOLS.into(), call.arguments.unwrap_or_default());
                receipt::with_result(&mut found.base, "tools/call", result, Decode::Auto);
                self.add_call(
                    call.id,
                    Called { draft: found.into(), span: run.now..run.now },
                    Route::Local(Receipt::DISCOVER),
                    run,
                );
                self.chat.offer(self.tools.toolbox.offered());
            }
        }
        Ok(None)
    }

    fn refuse_call(&mut self, call: ToolCall, why: &str, run: &Context<'p>) {
        let tool = self.tools.toolbox.find(&call.name).map(|(tool, _)| tool);
        let route = Route::Server(tool.map_or(self.place.def().server, |tool| tool.server));
        let name = tool.map_or(call.name, |tool| tool.name.clone());
        // A check reads the members of `arguments`, so what is no object stays out of it. The error quotes it.
        let asked = receipt::asking(Action::Tool, name.into(), call.arguments.unwrap_or_else(|_| json!({})));
        let draft = receipt::without_result(asked.into(), Outcome::NotSent, why);
        self.add_call(call.id, Called { draft, span: run.now..run.now }, route, run);
    }

    fn add_call(&mut self, id: String, Called { mut draft, span }: Called, route: Route, run: &Context<'p>) {
        label(&self.place, &mut draft, &span, route, run);
        self.results.push(result_of(id, &draft.redacted));
        self.log.calls.absorb(draft, |calls, call| calls.push(Arc::new(call)));
    }

    fn after_answer(&mut self, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Step<'p> {
        if let Some(user) = &mut self.user {
            user.say("user", Some(self.log.last_answer()).filter(|answer| !answer.is_empty()).unwrap_or("…"));
            self.state = State::Requesting(Request::new(user.request(self.place.path(run)), 0), Purpose::UserTurn);
            return Ok(None);
        }
        let text = self.scripted_follow_up(run)?.ok_or(End::Stopped(Stop::Answered))?;
        // With no turn left, or with a stop, the next step ends the conversation.
        if self.log.turns >= self.plan.max_turns || stopped_by.is_some() {
            return Ok(None);
        }
        let (path, root) = (self.place.path(run), self.place.root);
        let order = Order::RenderPrompts {
            path: path.clone(),
            root,
            prompts: Prompts::Say(text),
            bindings: Default::default(),
        };
        self.wait_in(State::Saying, Next::ask(path, order))
    }

    /// What the scripted user says next, if anything.
    fn scripted_follow_up(&self, run: &Context<'p>) -> Result<Option<String>, Failure> {
        let Some(FollowUp { when, say }) = self.follow_up else { return Ok(None) };
        let so_far = self.draft(&End::Stopped(Stop::Answered), run).redacted;
        let scope = run.board.scope_with(&self.place.bindings.redacted, Some(&so_far), self.place.is_step());
        match when.test(&scope).and_then(|goes_on| goes_on.then(|| say.render_text(&scope)).transpose()) {
            // An answer that breaks its schema has no payload to read, and its own error says more.
            Err(_) if so_far.outcome != Outcome::Ok => Ok(None),
            said => said.map_err(|error| Failure::new(Outcome::NotSent, format!("its `user` failed: {error}"))),
        }
    }

    fn take_user_turn(&mut self, body: Value, usage: Usage, run: &mut Context<'p>) -> Result<(), End> {
        let Some((user, plan)) = self.user.as_mut().zip(self.plan.user.as_ref()) else { return Ok(()) };
        let Reply { text, reasoning, finish, calls } = read(user, body, usage, run)?;
        let (is_over, name) = (text.contains(&plan.until), run.model_name(plan.model));
        if !is_over && (finish != Finish::Answer || text.trim().is_empty() || !calls.is_empty()) {
            return Err(Failure::new(
                Outcome::BadReply,
                format!("the model {name}, which plays the user, gave no whole message"),
            )
            .into());
        }
        self.hear_user(Message {
            reasoning,
            model: Some(name.to_owned()),
            usage,
            ..Message::written(Role::User, text)
        });
        if is_over { Err(End::Stopped(Stop::Answered)) } else { Ok(()) }
    }

    fn hear_user(&mut self, message: Message) {
        self.chat.say("user", &message.text);
        self.log.messages.push(message);
    }

    fn draft(&self, end: &End, run: &Context<'p>) -> receipt::Draft {
        self.log.draft(end, run.model_name(self.plan.model), self.plan.answer_schema.as_ref())
    }

    fn end(&mut self, end: &End, run: &mut Context<'p>) -> Next<'p> {
        for call in mem::take(&mut self.pending) {
            self.refuse_call(call, "the conversation ended first", run);
        }
        let draft = self.draft(end, run);
        Next::done(settle(&self.place, draft, self.began..run.now, &FlowTally::default(), run))
    }
}

fn read(chat: &mut Chat, body: Value, usage: Usage, run: &mut Context<'_>) -> Result<Reply, Failure> {
    let name = run.model_name(chat.model);
    if chat.has_lost_input(usage) {
        let warning = format!(
            "the model {name} counts far fewer input tokens than it was sent; its server may cut the prompt to its context, or drop the tools"
        );
        run.warn_once("lost input", name, warning);
    }
    let start = campaign_json::preview(&body);
    let why = || format!("the model {name} sent no reply of its `api`: {start}; check its `api` and `url`");
    chat.read(body).ok_or_else(|| Failure::new(Outcome::BadReply, why()))
}
