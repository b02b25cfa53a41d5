use campaign_evidence::{Status, Summary};
use campaign_json::{plain, shorten};
use campaign_verify::Audit;

use crate::tables::{Table, tables};

/// GitHub refuses a job summary over 1 MiB.
const MAX_ROWS: usize = 200;
const MAX_BYTES: usize = 700_000;
const MAX_LINES: usize = 40;

/// Outside text as code, where nothing is markup, a mention or a link.
fn code(text: &str) -> String {
    let text = shorten(&plain(text), 500).into_owned();
    if !text.is_empty() && !text.contains(['`', '|', '\\', '<']) && !text.contains("##[") {
        return format!("`{text}`");
    }
    // Renderers disagree about these characters in a code span in a table, but not about entities.
    let escape = |c: char| if c.is_ascii_punctuation() { format!("&#{};", u32::from(c)) } else { c.to_string() };
    format!("<code>{}</code>", text.chars().map(escape).collect::<String>())
}

fn table(table: &Table) -> String {
    // What we wrote of numbers is left as it is.
    let is_ours = |text: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || " .,%±+=-/".contains(c)) && !text.contains("www")
    };
    let cell = |text: &String| if is_ours(text) { text.clone() } else { code(text) };
    let row = |cells: &Vec<String>| format!("| {} |\n", cells.iter().map(cell).collect::<Vec<_>>().join(" | "));
    let rule = format!("|---|{}\n", "--:|".repeat(table.heading.len() - 1));
    let notes = table.notes.iter().map(|note| format!("\n{}\n", cell(note)));
    [row(&table.heading), rule].into_iter().chain(table.rows.iter().map(row)).chain(notes).collect()
}

pub fn markdown(summary: &Summary, audit: &Audit) -> String {
    let mark = |status| match status {
        Status::Passed => "✅",
        Status::Blocked => "⏸️",
        Status::Failed => "❌",
    };
    let partial = if summary.partial { " (partial run)" } else { "" };
    let mut lines = vec![
        format!("## {} Experiment {}: {}{partial}\n", mark(summary.status), code(&summary.experiment), summary.status),
        format!(
            "{}, from {} receipts in {}. Evidence: **{}**.\n",
            summary.tally(),
            summary.receipt_count,
            code(&summary.campaign_id),
            audit.conclusion
        ),
    ];
    lines.extend(tables(summary).iter().map(table));
    lines.push("| gate | status | why |\n|---|---|---|".to_owned());
    let gates = crate::describe::gates_by_status(summary);
    for (name, status, clauses) in gates.iter().take(MAX_ROWS) {
        let why: Vec<String> = crate::describe::reasons(clauses)
            .iter()
            .take(5)
            .flat_map(|reason| reason.lines())
            .take(MAX_LINES)
            .map(code)
            .collect();
        let fits = lines.iter().map(String::len).sum::<usize>() < MAX_BYTES;
        let why = if fits { &why[..] } else { &[] };
        lines.push(format!("| {} | {} {status} | {} |", code(name), mark(*status), why.join("<br>")));
    }
    if let Some(rest @ [_, ..]) = gates.get(MAX_ROWS..) {
        let unmet = rest.iter().filter(|(_, status, _)| *status != Status::Passed).count();
        lines.push(format!("\n{} more gates are not shown, of which {unmet} are unmet.", rest.len()));
    }
    let problems = audit.checks().into_iter().flat_map(|(_, check)| &check.problems);
    lines.extend(problems.chain(&summary.warnings).take(20).map(|note| format!("\n- ⚠️ {}", code(note))));
    lines.join("\n") + "\n"
}
