//! `repeat`, `measures`, `arms`, `rounds` and `compare`.

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::{did_you_mean, type_name};

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use crate::model::{Arm, Measure, Rounds};
use crate::repeat::{self, Repeat};
use crate::{keys, settings};

/// Over all arms.
const MAX_ROUNDS: u64 = 10_000;
const SOLE_ARM: &str = "default";

impl Loader<'_> {
    pub(super) fn repeat(&mut self, field: Option<Field<'_>>) -> Option<Repeat> {
        let field = field?;
        // The trials of a step are in the receipt of its flow.
        self.protocol.has_trials |= self.flows.is_empty();
        if field.node.as_object().is_none() {
            return Some(Repeat {
                count: self.checked(Some(field), Place::Repeat, repeat::count),
                ..Repeat::default()
            });
        }
        let members = self.record(Some(field), &keys::REPEAT);
        Some(Repeat {
            count: self.checked(members.get("count"), Place::Repeat, repeat::count),
            concurrency: self.checked(members.get("concurrency"), Place::Repeat, repeat::concurrency),
            warmup: self.checked(members.get("warmup"), Place::Repeat, repeat::warmup),
            min_pass_rate: self.checked(members.get("min_pass_rate"), Place::Repeat, repeat::rate),
            rate: self.checked(members.get("rate"), Place::Repeat, |rate| {
                repeat::per_second(rate)?.ok_or("must be a number, not null".into())
            }),
        })
    }

    /// `trials/` is the runner's only in a protocol that repeats a case, which `files` comes too early to know.
    pub(super) fn refuse_files_among_trials(&mut self, files: Option<Field<'_>>) {
        let files = files.filter(|files| self.protocol.has_trials && files.node.as_object().is_some());
        for (file, at) in self.map(files).iter() {
            if layout::normalize(file.key).is_some_and(|path| layout::is_in(layout::TRIALS, &path)) {
                self.run_path(file.key, at);
            }
        }
    }

    pub(super) fn measures(&mut self, field: Option<Field<'_>>) {
        for (measure, at) in self.map(field).iter() {
            let line = self.line(at.start);
            self.check_name(measure.key, at);
            if let Some(expression) = self.condition(Some(measure), Place::Measure) {
                self.protocol.measures.insert(measure.key.to_owned(), Measure { line, expression });
            }
            self.measure_names.insert(measure.key.to_owned());
        }
    }

    /// `top` is the whole protocol.
    pub(super) fn rounds(&mut self, top: Members<'_>) {
        let Some(cause) = top.get("rounds").or(top.get("arms")) else {
            if let Some(compare) = top.get("compare") {
                self.error(compare.span(), "`compare` has nothing to compare", "add `arms` or `rounds`");
            }
            return;
        };
        let mut rounds =
            Rounds { count: self.setting(top.get("rounds"), settings::positive).unwrap_or(1), ..Rounds::default() };
        for (field, at) in self.map(top.get("arms")).iter() {
            self.check_name(field.key, at.clone());
            if let Some(twin) = rounds.arms.keys().find(|other| other.eq_ignore_ascii_case(field.key)) {
                let help = "each names a folder, so they must differ in more than letter case";
                self.error(at.clone(), format!("the arms `{twin}` and `{}` have the same name", field.key), help);
            }
            let arm = Arm { line: self.line(at.start), ..self.arm(field) };
            rounds.arms.insert(field.key.to_owned(), arm);
        }
        if let Some(arms) = top.get("arms").filter(|arms| arms.node.as_object().is_some() && rounds.arms.is_empty()) {
            self.error(arms.span(), "there is no arm in `arms`", "add one, such as \"plain\": {}");
        }
        if rounds.arms.is_empty() {
            rounds.arms.insert(SOLE_ARM.to_owned(), Arm { line: self.line(cause.span().start), ..Arm::default() });
        }
        if rounds.count.saturating_mul(rounds.arms.len() as u64) > MAX_ROUNDS {
            let message = "the arms have more rounds together than the limit of 10,000";
            self.error(cause.span(), message, "use fewer rounds, and `repeat` within them");
        }
        self.protocol.rounds = Some(rounds);
    }

    fn arm(&mut self, field: Field<'_>) -> Arm {
        let mut arm = Arm::default();
        for (given, at) in self.map(Some(field)).iter() {
            let Some(param) = self.protocol.params.get(given.key) else {
                let help = did_you_mean(given.key, self.protocol.params.keys().map(String::as_str));
                self.error(at, format!("unknown param `{}` in the arm `{}`", given.key, field.key), help);
                continue;
            };
            // As with `--set`, a default that is a text or null demands no type.
            let default = param.default.as_ref().and_then(Template::literal);
            let wanted = default.filter(|default| !default.is_string() && !default.is_null()).map(type_name);
            if param.secret {
                self.refuse_literal_secret(given, |_| true);
            }
            let value = self.template(given.node, Place::Startup);
            if let Some(wanted) =
                wanted.filter(|wanted| value.literal().is_some_and(|value| type_name(value) != *wanted))
            {
                self.wrong_type(given, &format!("{wanted}, as its default is"));
            }
            arm.params.insert(given.key.to_owned(), value);
        }
        arm
    }
}
