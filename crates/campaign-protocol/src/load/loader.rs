//! What is known while a protocol is read. The other files of this module each teach it to read a part.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use campaign_evidence::StoredRun;
use campaign_expr::{Compiler, Rules};
use campaign_wire::Decode;

use crate::diagnostics::Diagnostic;
use crate::model::{CaseId, CaseOptions, MoreOptions, Protocol};

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Folder(&'a Path),
    Run(&'a StoredRun),
    /// A run's protocol, read as if someone had just written it.
    RunAsOfToday(&'a StoredRun),
}

pub struct Loader<'a> {
    pub text: &'a str,
    pub line_starts: Vec<usize>,
    pub origin: Origin<'a>,
    pub protocol: Protocol,
    pub diagnostics: Vec<Diagnostic>,
    pub compiler: Compiler,
    pub default_decode: Decode,
    /// Shared by the cases that have no options, which matters at 100,000 cases.
    pub no_options: Arc<CaseOptions>,
    pub no_more_options: Arc<MoreOptions>,
    /// Texts that are compared with the name of a case, which may come later.
    pub compared_case_names: Vec<(String, Range<usize>)>,
    /// Background cases that have not been awaited, by the name that `await` takes.
    pub running: HashMap<String, Range<CaseId>>,
    /// Names of cases that were not known where they were used. Only the end tells a typo from a later case.
    pub unresolved: Vec<(String, Range<usize>)>,
    /// The cases whose rows come from a reply, and where their names are.
    pub live_row_cases: Vec<(String, Range<usize>)>,
    /// Where the text of the bases starts, and where the protocol names them.
    pub bases: Option<(usize, usize)>,
    /// Whether what is being read belongs to one call of a repeated case, and so has `trial`.
    pub is_in_trial: bool,
    /// A protocol that only scores a stored run needs none.
    pub needs_server: bool,
    /// The measures so far, also those with a mistake.
    pub measure_names: Vec<String>,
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
            no_options: Arc::default(),
            no_more_options: Arc::default(),
            compared_case_names: Vec::new(),
            running: HashMap::new(),
            unresolved: Vec::new(),
            live_row_cases: Vec::new(),
            bases: None,
            is_in_trial: false,
            needs_server: true,
            measure_names: Vec::new(),
            typed_secrets: Vec::new(),
        };
        if matches!(origin, Origin::Run(run) if run.format_version() == Some(1)) {
            loader.adopt_rules(Rules::FirstRelease);
        }
        loader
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
