//! The nodes that are running. It passes their messages, and knows none of their kinds.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use campaign_protocol::{CaseId, ServerId};

use crate::calls::{Calls, News};
use crate::context::Context;
use crate::contradiction::Contradiction;
use crate::node_id::NodeId;
use crate::nodes::{Answer, Child, Input, Next, Node, Priority, Report, Role, Task, build};
use crate::order::Order;
use crate::receipt::Cutoff;

struct Running<'p> {
    node: Box<dyn Node<'p> + 'p>,
    /// With the key that it knows this child by.
    parent: Option<(NodeId, u64)>,
    role: Role,
    stopped_by: Option<Cutoff>,
    /// Whether it, or a node below it, has sent a call, asked a model or begun to sleep.
    is_under_way: bool,
    turn: Option<Priority>,
}

#[derive(Default)]
pub struct Tree<'p> {
    running: BTreeMap<NodeId, Running<'p>>,
    started: u64,
    pub calls: Calls<'p>,
    /// What nodes are yet to hear. The last comes first, so that one thing is followed through before the next.
    inputs: Vec<(NodeId, Input)>,
    turns: BTreeSet<(Priority, NodeId)>,
    waiting_for_server: BTreeMap<NodeId, ServerId>,
    /// By path: who waits for the driver, and whether the answer can have rows.
    asked: HashMap<String, (NodeId, bool)>,
    /// What stops cleanup too.
    hard_stop: Option<Cutoff>,
    /// What the roots have come to, with the case of each.
    pub reports: VecDeque<(CaseId, Report)>,
}

impl<'p> Tree<'p> {
    /// `root` is the first of the task's cases.
    pub fn start(&mut self, root: CaseId, task: Task<'p>, run: &mut Context<'p>) -> NodeId {
        let id = self.add(root, None, task, Role::default(), None, run);
        self.deliver(run);
        id
    }

    pub fn has(&self, id: NodeId) -> bool {
        self.running.contains_key(&id)
    }

    pub fn any_running(&self, roots: Range<CaseId>) -> bool {
        let first_of = |root| NodeId { root, serial: 0 };
        self.running.range(first_of(roots.start)..first_of(roots.end)).next().is_some()
    }

    /// Also true once it has ended.
    pub fn is_under_way(&self, id: NodeId) -> bool {
        self.running.get(&id).is_none_or(|running| running.is_under_way)
    }

    /// The most urgent turn that a node waits for.
    pub fn next_turn(&self) -> Option<Priority> {
        self.turns.first().map(|(priority, _)| *priority)
    }

    /// Gives one node the turn that it waits for. False if none can have it.
    pub fn give_turn(&mut self, run: &mut Context<'p>) -> bool {
        let is_settled = |(_, server): &(&NodeId, &ServerId)| run.servers[**server].is_settled();
        let for_server = || self.waiting_for_server.iter().find(is_settled).map(|(id, _)| *id);
        let Some(id) = self.turns.first().map(|(_, id)| *id).or_else(for_server) else { return false };
        self.tell(id, Input::Turn, run);
        true
    }

    /// The earliest of `run.timers` has passed.
    pub fn on_timer(&mut self, run: &mut Context<'p>) {
        let Some((due, id)) = run.timers.earliest().zip(run.timers.pop()) else { return };
        if self.calls.has(id) { self.calls.on_timer(id, due, run) } else { self.tell(id, Input::TimeIsUp, run) }
    }

    pub fn on_answer(&mut self, path: &str, answer: Answer, run: &mut Context<'p>) -> Result<(), Contradiction> {
        match (self.asked.remove(path), answer) {
            (None, Answer::Unusable(why)) => self.calls.on_unusable(path, &why, run)?,
            (None, _) | (Some((_, false)), Answer::Rows(_)) => return Err(Contradiction::Unprompted),
            (Some((id, _)), answer) => self.tell(id, Input::Answer(answer), run),
        }
        Ok(())
    }

    /// Tells every node to stop. Cleanup goes on, unless the stop is hard.
    pub fn stop(&mut self, cutoff: Cutoff, is_hard: bool, run: &mut Context<'p>) {
        self.hard_stop = is_hard.then_some(cutoff);
        for id in self.mark_stopped(None, cutoff) {
            self.pass_on_stop(id, run);
            self.deliver(run);
        }
    }

    /// Marks the nodes below `origin`, or all, and returns them. All are marked before any hears of it, so that none
    /// starts a child in place of one that has just been stopped.
    fn mark_stopped(&mut self, origin: Option<NodeId>, cutoff: Cutoff) -> Vec<NodeId> {
        let mut marked = BTreeSet::new();
        // A parent is older than its children, so it comes before them.
        for (id, running) in &mut self.running {
            let parent = running.parent.map(|(parent, _)| parent);
            let is_below = parent == origin || parent.is_some_and(|parent| marked.contains(&parent));
            if is_below && (!running.role.is_cleanup || self.hard_stop.is_some()) {
                running.stopped_by = self.hard_stop.or(Some(cutoff));
                marked.insert(*id);
            }
        }
        marked.into_iter().collect()
    }

    fn pass_on_stop(&mut self, id: NodeId, run: &mut Context<'p>) {
        match self.running.get(&id).and_then(|running| running.stopped_by) {
            Some(cutoff) if self.calls.has(id) => self.calls.stop(id, cutoff, run),
            _ => self.inputs.push((id, Input::Continue)),
        }
    }

    fn tell(&mut self, id: NodeId, input: Input, run: &mut Context<'p>) {
        self.inputs.push((id, input));
        self.deliver(run);
    }

    /// Resumes nodes until none has anything to hear, from another node or from `calls`.
    pub fn deliver(&mut self, run: &mut Context<'p>) {
        loop {
            match self.calls.next_news() {
                Some((id, News::Sent)) => self.mark_under_way(id),
                Some((id, News::Ended(called))) => self.resume(id, Input::Called(called), run),
                None => match self.inputs.pop() {
                    Some((id, input)) => self.resume(id, input, run),
                    None => return,
                },
            }
        }
    }

    fn resume(&mut self, id: NodeId, input: Input, run: &mut Context<'p>) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.turn.take().into_iter().for_each(|turn| _ = self.turns.remove(&(turn, id)));
        self.waiting_for_server.remove(&id);
        match running.node.resume(input, running.stopped_by, run) {
            Next::Start(child) => {
                let Child { task, key, role } = *child;
                let is_in_full_flow = task.place().is_some_and(|place| place.is_in_full_flow());
                let full = is_in_full_flow.then_some(Cutoff::FullFlow);
                running.stopped_by = running.stopped_by.or(full);
                let stopped_by = if role.is_cleanup { self.hard_stop.or(full) } else { running.stopped_by };
                self.inputs.push((id, Input::Continue));
                self.add(id.root, Some((id, key)), task, role, stopped_by, run);
            }
            Next::Call(call) => {
                let (place, wanted) = *call;
                self.calls.begin(id, place, wanted, running.stopped_by, run);
            }
            Next::Ask { path, order, may_have_rows } => {
                self.asked.insert(path, (id, may_have_rows));
                if matches!(*order, Order::AskModel(_)) {
                    self.mark_under_way(id);
                }
                run.order(*order);
            }
            Next::Wait => {}
            Next::WaitUntil(time) => run.timers.set(id, time),
            Next::WaitForTurn(priority) => {
                running.turn = Some(priority);
                self.turns.insert((priority, id));
            }
            Next::WaitForServer(server) => drop(self.waiting_for_server.insert(id, server)),
            Next::StopChildren(cutoff) => {
                self.mark_stopped(Some(id), cutoff).into_iter().for_each(|child| self.pass_on_stop(child, run));
            }
            Next::Done(report) => {
                run.timers.cancel(id);
                match self.running.remove(&id).and_then(|running| running.parent) {
                    Some((parent, key)) => self.inputs.push((parent, Input::ChildDone(key, report))),
                    None => self.reports.push_back((id.root, report)),
                }
            }
        }
    }

    fn add(
        &mut self,
        root: CaseId,
        parent: Option<(NodeId, u64)>,
        task: Task<'p>,
        role: Role,
        stopped_by: Option<Cutoff>,
        run: &Context<'p>,
    ) -> NodeId {
        self.started += 1;
        let id = NodeId { root, serial: self.started };
        let is_sleep = matches!(task, Task::Sleep(_));
        self.running
            .insert(id, Running { node: build(task, run), parent, role, stopped_by, is_under_way: false, turn: None });
        if is_sleep {
            self.mark_under_way(id);
        }
        self.inputs.push((id, Input::Begin));
        id
    }

    fn mark_under_way(&mut self, mut id: NodeId) {
        while let Some(running) = self.running.get_mut(&id).filter(|running| !running.is_under_way) {
            running.is_under_way = true;
            let Some((parent, key)) = running.parent else { return };
            self.inputs.extend(running.role.is_background.then_some((parent, Input::ChildSent(key))));
            id = parent;
        }
    }
}
