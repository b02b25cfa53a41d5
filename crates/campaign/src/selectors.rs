//! Which cases of which protocol `--only`, `--tag` and `--failed` choose.

use std::path::Path;

use anyhow::{Result, bail};
use campaign_evidence::{StoredRun, layout};
use campaign_json::did_you_mean;
use campaign_protocol::{Loaded, Protocol, Selection};

use crate::args::Run;
use crate::console::counted;

const MAX_NAMED: usize = 5;

/// By protocol: its selectors, which are none for a whole run, or `None` if it is passed over.
pub fn choose(args: &Run, protocols: &[Loaded]) -> Result<Vec<Option<Vec<String>>>> {
    let protocols: Vec<&Protocol> = protocols.iter().map(|loaded| &loaded.protocol).collect();
    let mut chosen = if args.failed { by_last_run(&args.out, &protocols)? } else { by_name_or_tag(args, &protocols)? };
    if args.update {
        chosen.iter_mut().flatten().for_each(|selectors| selectors.push(Selection::UPDATE.to_owned()));
    }
    Ok(chosen)
}

fn by_name_or_tag(args: &Run, protocols: &[&Protocol]) -> Result<Vec<Option<Vec<String>>>> {
    let matches = |protocol: &Protocol, selector: &str| !Selection::matching(protocol, selector).is_empty();
    let matches_any = |selector: &str| protocols.iter().any(|protocol| matches(protocol, selector));
    if let Some(glob) = args.only.iter().find(|glob| !matches_any(glob)) {
        let names = protocols.iter().flat_map(|protocol| protocol.case_names());
        bail!("--only {glob} matches no case; {}", did_you_mean(glob, names));
    }
    let of_tag = |tag: &String| format!("{}{tag}", Selection::TAG);
    if let Some(tag) = args.tag.iter().find(|tag| !matches_any(&of_tag(tag))) {
        let tags = protocols.iter().flat_map(|protocol| protocol.block.definitions()).flat_map(|case| &case.def.tags);
        let tags: std::collections::BTreeSet<&str> = tags.map(String::as_str).collect();
        bail!("--tag {tag} matches no case; {}", did_you_mean(tag, tags));
    }
    let all: Vec<String> = args.only.iter().cloned().chain(args.tag.iter().map(of_tag)).collect();
    let of_protocol = |protocol: &&Protocol| {
        let own: Vec<String> = all.iter().filter(|selector| matches(protocol, selector)).cloned().collect();
        Some(own).filter(|own| all.is_empty() || !own.is_empty())
    };
    Ok(protocols.iter().map(of_protocol).collect())
}

fn by_last_run(out: &Path, protocols: &[&Protocol]) -> Result<Vec<Option<Vec<String>>>> {
    let mut chosen = Vec::new();
    for protocol in protocols {
        let pointer = out.join(layout::experiment_folder(&protocol.experiment)).join(layout::POINTER);
        if !pointer.exists() {
            bail!("--failed needs an earlier run, and there is no {}; run without it first", pointer.display());
        }
        let unmet = StoredRun::open(&pointer)?.summary()?.blockers;
        // A gate that cannot be judged on some cases alone calls for a whole run.
        let cases: Option<Vec<Vec<String>>> = unmet.iter().map(|gate| cases_of(protocol, gate)).collect();
        let mut cases = cases.unwrap_or_default().concat();
        cases.dedup();
        chosen.push((!unmet.is_empty()).then_some(cases));
    }
    Ok(chosen)
}

/// What to say of a partial run that is not red, if it left out cases that come before those that it ran.
pub fn warning_of_left_out(protocol: &Protocol, selectors: &[String]) -> Option<String> {
    let selection = Selection::new(protocol, selectors).ok()?;
    let main_cases = || protocol.case_ids().filter(|case| protocol.is_main_case(*case));
    let last_run = main_cases().rfind(|case| selection.has(*case))?;
    let left_out: Vec<_> = main_cases().filter(|case| *case < last_run && !selection.has(*case)).collect();
    let names: Vec<&str> = left_out.iter().take(MAX_NAMED).map(|case| protocol.case(*case).name.as_str()).collect();
    let more = if left_out.len() > names.len() { ", …" } else { "" };
    (!left_out.is_empty()).then(|| {
        format!(
            "this run left out {} ({}{more}). A failure that needs their effect on the server cannot show; run the whole protocol to be sure",
            counted(left_out.len(), "earlier case"),
            names.join(", ")
        )
    })
}

fn cases_of(protocol: &Protocol, gate: &str) -> Option<Vec<String>> {
    let name_of = |case: usize| protocol.case(case).name.clone();
    if let Some(case) = gate.strip_prefix("case:") {
        return protocol.case_behind(case).filter(|case| protocol.is_main_case(*case)).map(|case| vec![name_of(case)]);
    }
    let gate = protocol.gates.get(gate)?;
    let named: Vec<String> = protocol.needed_by(&protocol.grounds_of(gate)).map(name_of).collect();
    Selection::new(protocol, &named)
        .is_ok_and(|selection| selection.is_partial() && selection.covers(protocol, gate))
        .then_some(named)
}
