//! What is known while a protocol is read. The other files of this module each teach it to read a part.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use campaign_evidence::{EvidenceRules, StoredRun};
use campaign_expr::{Compiler, Rules};
use campaign_wire::Decode;
use indexmap::IndexSet;

use crate::cases::{Block, CaseId, OptionalKeys};
use crate::diagnostics::Diagnostic;
use crate::model::Protocol;
use crate::row_files::Room;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Folder(&'a Path),
    Run(&'a StoredRun),
    /// A run's protocol, read as if someone had just written it.
    RunAsOfToday(&'a StoredRun),
}

/// Which of the variables that a case brings are in scope. The steps of a flow have those of the flow too.
#[derive(Clone, Copy, Default)]
pub struct Bound {
    pub item: bool,
    pub trial: bool,
    pub previous: bool,
    /// The case itself is an agent.
    pub agent: bool,
}

/// A name of a case or a step that was not known where it was used. Only the end tells a typo from a later one.
pub type Unresolved = (String, Range<usize>);

/// What is known of the protocol's own cases, or of the steps of one flow, while they are read.
#[derive(Default)]
pub struct OpenBlock {
    pub block: Block,
    /// By lower-case name.
    pub ids: HashMap<Box<str>, CaseId>,
    /// Background cases that have not been awaited, by the name that `await` takes.
    pub running: HashMap<String, Range<CaseId>>,
    pub unresolved: Vec<Unresolved>,
    /// The cases that keep their own name beside those of their rows, and where that name is.
    pub row_owners: Vec<(String, Range<usize>)>,
}

impl OpenBlock {
    pub fn id_of(&self, name: &str) -> Option<CaseId> {
        self.ids.get(&*name.to_ascii_lowercase()).copied().filter(|&id| self.block.cases[id].name == name)
    }
}

/// A flow whose steps are being read.
#[derive(Default)]
pub struct OpenFlow {
    pub name: String,
    pub steps: OpenBlock,
}

pub struct Loader<'a> {
    pub text: &'a str,
    pub line_starts: Vec<usize>,
    pub origin: Origin<'a>,
    pub protocol: Protocol,
    pub diagnostics: Vec<Diagnostic>,
    pub compiler: Compiler,
    pub default_decode: Decode,
    /// That of the flow that is being read.
    pub default_server: usize,
    pub no_optional_keys: Arc<OptionalKeys>,
    /// The protocol's own cases. They go into `protocol` at the end.
    pub top: OpenBlock,
    /// The outermost first.
    pub flows: Vec<OpenFlow>,
    pub bound: Bound,
    /// Texts that are compared with the name of a case, which may come later.
    pub compared_case_names: Vec<(String, Range<usize>)>,
    /// Where the text of the bases starts, and where the protocol names them.
    pub bases: Option<(usize, usize)>,
    /// A protocol that only scores a stored run needs none.
    pub needs_server: bool,
    /// The measures so far, also those with a mistake.
    pub measure_names: IndexSet<String>,
    pub room: Room,
    /// Literals that stand where a secret belongs.
    pub typed_secrets: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn new(text: &'a str, origin: Origin<'a>) -> Self {
        let mut loader = Loader {
            text,
            line_starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
            origin,
            protocol: Protocol::default(),
            diagnostics: Vec::new(),
            compiler: Compiler::default(),
            default_decode: Decode::Auto,
            default_server: 0,
            no_optional_keys: Arc::default(),
            top: OpenBlock::default(),
            flows: Vec::new(),
            bound: Bound::default(),
            compared_case_names: Vec::new(),
            bases: None,
            needs_server: true,
            measure_names: IndexSet::new(),
            room: Room::default(),
            typed_secrets: Vec::new(),
        };
        if let Origin::Run(run) = origin
            && let Some(format) = run.format_version()
        {
            loader.protocol.evidence_rules = EvidenceRules { format };
            if format == 1 {
                loader.adopt_rules(Rules::FirstRelease);
            }
        }
        loader
    }

    /// The block that the next case belongs to.
    pub fn current(&mut self) -> &mut OpenBlock {
        self.flows.last_mut().map_or(&mut self.top, |flow| &mut flow.steps)
    }

    /// The name of a case in the current block, after those of the flows around it.
    pub fn path_to(&self, case: &str) -> String {
        Vec::from_iter(self.flows.iter().map(|flow| flow.name.as_str()).chain([case])).join(".")
    }

    /// It must come before the first expression.
    pub fn adopt_rules(&mut self, rules: Rules) {
        self.protocol.rules = rules;
        self.compiler = Compiler::under(rules);
    }

    /// Whether the protocol is that of a run in evidence format 1, and means what it meant then.
    pub fn is_of_old_run(&self) -> bool {
        self.protocol.rules == Rules::FirstRelease
    }

    pub fn error(&mut self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) {
        // Suggestions are costly, and nobody reads this many.
        let message = message.into();
        let is_twin = |other: &Diagnostic| other.span == span && other.message == message;
        if self.diagnostics.len() < 10_000 && !self.diagnostics.iter().rev().take(20).any(is_twin) {
            self.diagnostics.push(Diagnostic { span, message, help: help.into() });
        }
    }

    /// In the protocol's own file. What a base holds counts as being at `extends`.
    pub fn line(&self, offset: usize) -> usize {
        let offset = self.bases.filter(|(start, _)| offset >= *start).map_or(offset, |(_, named_at)| named_at);
        self.line_starts.partition_point(|start| *start <= offset)
    }
}
