//! Each run of an experiment names the one before it, so that none can be taken out of their midst unnoticed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use campaign_evidence::{Link, RoundLog, StoredRun, folder_of, layout, sha256_hex};

use crate::report::{Check, FullAudit};
use crate::resumed::difference_from_source;

/// What a manifest says of the run before it.
#[derive(PartialEq)]
enum Previous {
    /// It has no such key, as in the runs of older releases.
    Untold,
    Nothing,
    Run(Link),
}

/// A sealed run of ours.
struct Member {
    path: PathBuf,
    campaign_id: String,
    manifest_sha256: String,
    started_at: String,
    finished_at: String,
    /// `seal` can close such a run after newer ones.
    is_incomplete: bool,
    /// Such a run never becomes the latest, so no other names it.
    is_partial: bool,
    previous: Previous,
}

impl Member {
    fn read(path: &Path) -> Option<Member> {
        let run = StoredRun::folder(path).ok().filter(|run| !run.is_round())?;
        let record = run.record().ok()?;
        let bytes = run.read(layout::MANIFEST).ok()?;
        let manifest_sha256 = sha256_hex(&bytes);
        let previous = match run.parse(layout::MANIFEST, bytes).unwrap_or_default().get("previous") {
            None => Previous::Untold,
            Some(link) => Link::read(link).map_or(Previous::Nothing, Previous::Run),
        };
        Some(Member {
            path: path.to_owned(),
            campaign_id: record.campaign_id,
            manifest_sha256,
            started_at: record.started_at,
            finished_at: record.finished_at?,
            is_incomplete: !record.incomplete.is_empty(),
            is_partial: !record.only.is_empty(),
            previous,
        })
    }

    fn named_hash(&self) -> Option<&str> {
        match &self.previous {
            Previous::Run(link) => Some(&link.manifest_sha256),
            Previous::Untold | Previous::Nothing => None,
        }
    }
}

/// The sealed runs of one experiment, oldest first.
pub struct Chain {
    /// The folder that holds them.
    pub folder: PathBuf,
    members: Vec<Member>,
}

impl Chain {
    /// Groups `runs` by their folders. What is unsealed, unreadable, a round or another tool's is left out.
    pub fn all_of<'p>(runs: impl IntoIterator<Item = &'p Path>) -> Vec<Chain> {
        let mut by_folder: BTreeMap<&Path, Vec<Member>> = BTreeMap::new();
        for run in runs {
            if let Some(member) = Member::read(run) {
                by_folder.entry(folder_of(run)).or_default().push(member);
            }
        }
        by_folder
            .into_iter()
            .map(|(folder, members)| Chain { folder: folder.to_owned(), members: in_order(members) })
            .collect()
    }

    pub fn runs(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.members.iter().map(|member| member.path.as_path())
    }

    /// For each run, in order.
    fn checks(&self) -> Vec<Check> {
        let by_hash: HashMap<&str, &Member> = self.members.iter().map(|run| (&*run.manifest_sha256, run)).collect();
        let oldest = self.members.iter().position(|run| !run.is_partial).unwrap_or(self.members.len() - 1);
        let first_linked = self.members.iter().position(|run| run.previous != Previous::Untold).unwrap_or(usize::MAX);
        let check = |(position, run): (usize, &Member)| match &run.previous {
            Previous::Run(link) if by_hash.contains_key(&*link.manifest_sha256) => {
                let (own, named, real) =
                    (&run.campaign_id, &link.campaign_id, &by_hash[&*link.manifest_sha256].campaign_id);
                let problem =
                    (named != real).then(|| format!("changed link: {own} follows {named}, by the hash of {real}"));
                Check::of(Vec::from_iter(problem), format!("it follows {named}"))
            }
            Previous::Run(link) => {
                let is_at_the_start = position <= oldest || run.previous == self.members[oldest].previous;
                self.check_loose_link(run, link, is_at_the_start)
            }
            Previous::Nothing if position <= oldest => Check::of(Vec::new(), "it is the first run"),
            Previous::Untold if position < first_linked => {
                Check::not_checked("an older release sealed it, without a link")
            }
            Previous::Nothing | Previous::Untold => Check::broken(format!(
                "gap: {} names no run before it, though an older one is here; latest.json was gone, or an older release ran",
                run.campaign_id
            )),
        };
        self.members.iter().enumerate().map(check).collect()
    }

    /// For the run that `latest.json` names: a later one that would have moved it on.
    fn check_pointer(&self, latest: &Member) -> Option<String> {
        let moves_it = |run: &&Member| {
            let was_sealed_late =
                run.is_incomplete && (run.started_at < latest.started_at || !run.path.ends_with(&run.campaign_id));
            run.named_hash() == Some(&latest.manifest_sha256) && !run.is_partial && !was_sealed_late
        };
        let (own, later) = (&latest.campaign_id, &self.members.iter().find(moves_it)?.campaign_id);
        Some(format!(
            "latest.json names {own}, though {later} follows it; if that was cut short at its end, `campaign seal` mends this"
        ))
    }

    /// For a run that was resumed from one that is here: how it misreports that one.
    fn check_source(&self, run: &Member) -> Option<String> {
        let stored = StoredRun::folder(&run.path).ok().filter(StoredRun::has_rounds)?;
        let resumed = RoundLog::read(&stored).ok()?.schedule.resumed?;
        let source = Some(&resumed.from).filter(|id| layout::is_campaign_id(id) && **id != run.campaign_id)?;
        let source = StoredRun::folder(&self.folder.join(source)).ok()?;
        let why = difference_from_source(&resumed, &source)?;
        Some(format!("{} was resumed from {}, {why}", run.campaign_id, resumed.from))
    }

    /// No run here has the hash that `link` gives.
    fn check_loose_link(&self, run: &Member, link: &Link, is_at_the_start: bool) -> Check {
        let own = &run.campaign_id;
        let named = &link.campaign_id;
        if self.members.iter().any(|other| other.campaign_id == *named && other.path != run.path) {
            Check::broken(format!("changed link: {own} follows {named}, whose manifest has another hash now"))
        } else if is_at_the_start {
            Check::not_checked(format!("the oldest run here follows {named}, which was pruned or not given"))
        } else {
            Check::broken(format!("gap: {own} follows {named}, which is not here"))
        }
    }
}

/// By their links, and by the clock where those say nothing. Runs that end together can be sealed in any order.
fn in_order(mut members: Vec<Member>) -> Vec<Member> {
    members.sort_by(|a, b| (&a.finished_at, &a.path).cmp(&(&b.finished_at, &b.path)));
    let by_hash: HashMap<&str, usize> =
        members.iter().enumerate().map(|(index, run)| (&*run.manifest_sha256, index)).collect();
    let mut followers: Vec<Vec<usize>> = vec![Vec::new(); members.len()];
    let named_by_whole_runs: HashSet<Option<&str>> =
        members.iter().filter(|run| !run.is_partial).map(Member::named_hash).collect();
    // The runs that can come next, the oldest first. A partial run goes before the whole one that names the same run.
    let mut ready = BTreeSet::new();
    let rank = |index: usize| {
        let goes_first = members[index].is_partial && named_by_whole_runs.contains(&members[index].named_hash());
        (!goes_first, index)
    };
    for (index, run) in members.iter().enumerate() {
        match run.named_hash().and_then(|hash| by_hash.get(hash)) {
            Some(before) => followers[*before].push(index),
            None => _ = ready.insert(rank(index)),
        }
    }
    let mut places = vec![0; members.len()];
    let mut place = 0;
    while let Some((_, next)) = ready.pop_first() {
        place += 1;
        places[next] = place;
        ready.extend(followers[next].iter().copied().map(rank));
    }
    let mut placed: Vec<(usize, Member)> = places.into_iter().zip(members).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, member)| member).collect()
}

/// Fills in each audit's `chain`. Only the runs among `audits` count, so give all those of an experiment.
pub fn check_chains(audits: &mut [FullAudit]) {
    let ours = audits.iter().filter(|audit| audit.format_version.is_some());
    let chains = Chain::all_of(ours.map(|audit| Path::new(&audit.run)));
    let latest: HashSet<PathBuf> =
        audits.iter().filter(|audit| audit.is_latest).map(|audit| PathBuf::from(&audit.run)).collect();
    let mut checks: HashMap<&Path, Check> = HashMap::new();
    for chain in &chains {
        for (run, link) in chain.members.iter().zip(chain.checks()) {
            let of_pointer = latest.contains(&run.path).then(|| chain.check_pointer(run)).flatten();
            let more = Vec::from_iter(of_pointer.into_iter().chain(chain.check_source(run)));
            checks
                .insert(&run.path, if more.is_empty() { link } else { Check::of([link.problems, more].concat(), "") });
        }
    }
    for audit in audits {
        if let Some(check) = checks.get(Path::new(&audit.run)) {
            audit.chain = check.clone();
        }
    }
}
