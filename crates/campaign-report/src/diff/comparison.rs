//! Puts the parts of a comparison together, and draws the conclusion.

use campaign_evidence::foreign::book;
use campaign_evidence::{Result, Status, StoredRun};
use campaign_protocol::IgnoredPaths;
use campaign_redact::Pass;
use campaign_snapshot::{Change, Snapshot};
use serde::Serialize;
use serde_json::json;

use super::fields::Difference;
use super::gates::Cause;
use super::side::Side;
use super::{checks, figures, gates, replies, went_in};

#[derive(Default, Serialize)]
pub struct RunDiff {
    /// Both runs are complete and were judged by the same checks, and no gate, outcome or tool differs. Payloads and
    /// latency nearly always do.
    pub reproduced: bool,
    pub status: [Status; 2],
    pub gates: Vec<Difference>,
    pub outcomes: Vec<Difference>,
    pub catalog: Vec<Change>,
    pub payloads: Vec<Difference>,
    /// The cases whose latency at least doubled or halved, by 50 ms or more.
    pub latency: Vec<Difference>,
    pub total_latency_seconds: [f64; 2],
}

/// A [`RunDiff`], with its reasons.
#[derive(Default, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    #[serde(flatten)]
    pub diff: RunDiff,
    /// Empty if it is reproduced.
    pub why_not: Vec<String>,
    /// Where the protocol, the params, the inputs or the server differ.
    pub went_in: Vec<Difference>,
    /// Where the checks differ. `None` if the formats do not tell.
    pub checks: Option<Vec<Difference>>,
    pub causes: Vec<Cause>,
    /// The cases whose replies tell of different errors.
    pub errors: Vec<Difference>,
    /// The pass rates, measures and effects that do not agree.
    pub figures: Vec<Difference>,
}

/// As [`compare`], without the reasons.
pub fn diff(a: &StoredRun, b: &StoredRun, pass: Pass<'_>) -> Result<RunDiff> {
    compare(a, b, &IgnoredPaths::default(), pass).map(|comparison| comparison.diff)
}

/// Takes both runs as they are, so verify them first. `ignored` are places in each payload. `pass` redacts payloads
/// before they are cut short, since a run from elsewhere may hold credentials.
pub fn compare(a: &StoredRun, b: &StoredRun, ignored: &IgnoredPaths, pass: Pass<'_>) -> Result<Comparison> {
    compare_within(a, b, ignored, None, pass)
}

/// As [`compare`]. With a `tolerance`, figures are held to that share of their size, and not to their intervals.
pub fn compare_within(
    a: &StoredRun,
    b: &StoredRun,
    ignored: &IgnoredPaths,
    tolerance: Option<f64>,
    pass: Pass<'_>,
) -> Result<Comparison> {
    let sides = [Side::read("A", a, pass)?, Side::read("B", b, pass)?];
    let replies = replies::compare(&sides, ignored)?;
    let flipped = gates::flipped(&sides);
    let mut comparison = Comparison {
        why_not: Vec::new(),
        went_in: went_in::went_in(&sides)?,
        checks: checks::differing_checks(&sides)?,
        causes: gates::causes(&sides, &flipped)?,
        errors: replies.errors,
        figures: figures::differing_figures(&sides, tolerance),
        diff: RunDiff {
            reproduced: false,
            status: sides.each_ref().map(|side| side.summary.status),
            gates: flipped,
            outcomes: replies.outcomes,
            catalog: campaign_snapshot::diff(&tools(&sides[0])?, &tools(&sides[1])?),
            payloads: replies.payloads,
            latency: replies.latency,
            total_latency_seconds: sides.each_ref().map(|side| side.total_latency_seconds),
        },
    };
    add_rounds(&mut comparison, &sides, ignored, pass)?;
    comparison.why_not = why_not(&comparison, &sides);
    comparison.diff.reproduced = comparison.why_not.is_empty();
    Ok(comparison)
}

/// Gates and outcomes over all rounds. The replies of each arm's first round stand for those of the others.
fn add_rounds(
    comparison: &mut Comparison,
    [a, b]: &[Side<'_>; 2],
    ignored: &IgnoredPaths,
    pass: Pass<'_>,
) -> Result<()> {
    if a.round_log.is_none() || b.round_log.is_none() {
        return Ok(());
    }
    comparison.diff.gates.extend(a.in_rounds.gates.differences(&b.in_rounds.gates));
    comparison.diff.outcomes.extend(a.in_rounds.outcomes.differences(&b.in_rounds.outcomes));
    let of_b = b.served_runs()?;
    for (arm, first) in a.served_runs()? {
        let Some((_, second)) = of_b.iter().find(|(other, _)| *other == arm) else { continue };
        let replies = replies::compare(&[Side::read("A", &first, pass)?, Side::read("B", second, pass)?], ignored)?;
        let in_arm = |found: Difference| Difference { name: format!("{arm}: {}", found.name), ..found };
        comparison.errors.extend(replies.errors.into_iter().map(in_arm));
        comparison.diff.payloads.extend(replies.payloads.into_iter().map(in_arm));
        comparison.diff.latency.extend(replies.latency.into_iter().map(in_arm));
    }
    Ok(())
}

fn why_not(comparison: &Comparison, sides: &[Side<'_>; 2]) -> Vec<String> {
    let incomplete = |side: &Side<'_>| Some(format!("{} is not complete: {}", side.name, why_incomplete(side)?));
    let mut reasons: Vec<String> = sides.iter().filter_map(incomplete).collect();
    reasons.extend(sides.iter().filter_map(|side| Some(format!("{} {}", side.name, why_no_evidence(side)?))));
    if let [Some(a), Some(b)] = sides.each_ref().map(|side| side.round_log.as_ref()) {
        let shared = a.sealed.iter().filter(|(round, manifest)| b.sealed.get(round) == Some(manifest)).count();
        let is_one_run = a.opening == b.opening;
        reasons
            .extend((shared > 0 && !is_one_run).then(|| format!("{shared} round(s) were run once, and are in both")));
    }
    let diff = &comparison.diff;
    let differences = [
        (comparison.checks.as_ref().map_or(0, Vec::len), "the runs were judged by different checks"),
        (diff.gates.len(), "gates differ"),
        (diff.outcomes.len(), "outcomes differ"),
        (comparison.figures.len(), "pass rates, measures or effects differ; --tolerance says by how much they may"),
        (diff.catalog.len(), "the catalogs differ"),
    ];
    reasons.extend(differences.into_iter().filter(|(count, _)| *count > 0).map(|(_, reason)| reason.to_owned()));
    if reasons.is_empty() && diff.status[0] != diff.status[1] {
        reasons.push("the status differs".to_owned());
    }
    reasons
}

/// Why a run says nothing of the server, however it was judged.
fn why_no_evidence(side: &Side<'_>) -> Option<&'static str> {
    if side
        .round_log
        .as_ref()
        .is_some_and(|log| !log.begun.is_empty() && log.begun.iter().all(|round| log.taken_over(round).is_some()))
    {
        return Some("made no call of its own: it took all its rounds over from another run");
    }
    let protocol = side.protocol.as_ref()?;
    if !protocol.models.is_empty() && side.summary.replayed_from().is_some() {
        return Some("asked no model: its replies are replayed from another run");
    }
    let reads_catalog = ["catalog", "catalogs"].iter().any(|name| protocol.reads.named(name).is_some());
    let is_about_the_catalog =
        protocol.case_ids().is_empty() && (reads_catalog || protocol.snapshots().next().is_some());
    (!side.has_sent_a_case && !is_about_the_catalog).then_some("sent no case")
}

fn why_incomplete(side: &Side<'_>) -> Option<String> {
    let summary = &side.summary;
    if let Some(gate) = ["run:complete", "run:tampered"].into_iter().find(|gate| summary.gates.contains_key(*gate)) {
        let why = summary.clauses_of(gate).iter().find_map(|clause| clause.why.as_deref()?.lines().next());
        return Some(side.comparable_text(why.unwrap_or(gate)));
    }
    if summary.partial {
        return Some("it ran only some of the cases, or is a single round".to_owned());
    }
    let is_empty = side.record.is_none() && (summary.gates.is_empty() || side.cases().next().is_none());
    is_empty.then(|| "it has no gates, or no receipts".to_owned())
}

/// The tools of each server, and of each arm if there are several.
fn tools(side: &Side<'_>) -> Result<Snapshot> {
    let mut snapshot = Snapshot::default();
    for (position, (arm, run)) in side.served_runs()?.into_iter().enumerate() {
        let of_arm = if position == 0 { String::new() } else { format!("{arm}: ") };
        let further =
            run.named_catalogs()?.into_iter().skip(1).map(|(server, catalog)| (format!("{server}/"), catalog));
        for (of_server, catalog) in [(String::new(), run.catalog()?)].into_iter().chain(further) {
            for tool in catalog["schemas"].as_array().into_iter().flatten() {
                let mut tool = side.comparable(tool.clone());
                book::drop_nulls(&mut tool);
                let name = format!("{of_arm}{of_server}{}", tool["name"].as_str().unwrap_or_default());
                // A sloppy server can list a name twice.
                let entry = snapshot.tools.entry(name);
                entry.and_modify(|first| *first = json!({"definitions": [first, tool]})).or_insert(tool);
            }
        }
    }
    Ok(snapshot)
}
