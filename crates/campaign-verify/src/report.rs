//! What an audit found.

use std::fmt;

use campaign_evidence::Status;
use serde::Serialize;

const MAX_PROBLEMS: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Holds,
    Broken,
    #[default]
    #[strum(to_string = "not checked")]
    NotChecked,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Check {
    pub state: State,
    pub detail: String,
    pub problems: Vec<String>,
}

impl Check {
    pub(crate) fn not_checked(why: impl Into<String>) -> Check {
        Check { detail: why.into(), ..Check::default() }
    }

    pub(crate) fn broken(problem: impl ToString) -> Check {
        Check::of(vec![problem.to_string()], "")
    }

    /// Holds, with `detail`, if there are no problems.
    pub(crate) fn of(mut problems: Vec<String>, detail: impl Into<String>) -> Check {
        let count = problems.len();
        problems.truncate(MAX_PROBLEMS);
        match count {
            0 => Check { state: State::Holds, detail: detail.into(), problems },
            1 => Check { state: State::Broken, detail: "1 problem".into(), problems },
            _ => Check { state: State::Broken, detail: format!("{count} problems"), problems },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Conclusion {
    Intact,
    /// A run of another tool. The listed files match.
    #[strum(to_string = "hashes only, verdict not checked")]
    HashesOnly,
    #[default]
    Unsupported,
    Unsealed,
    Damaged,
}

impl Conclusion {
    pub const ALL: [Conclusion; 5] = [Self::Intact, Self::HashesOnly, Self::Unsupported, Self::Unsealed, Self::Damaged];

    pub fn is_sound(self) -> bool {
        self <= Conclusion::HashesOnly
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    pub run: String,
    pub conclusion: Conclusion,
    /// What the manifest claims.
    pub status: Option<Status>,
    pub manifest_sha256: Option<String>,
    pub files: Check,
    pub agreement: Check,
    pub receipts: Check,
    pub verdict: Check,
    pub signature: Check,
}

impl Audit {
    pub fn checks(&self) -> [(&'static str, &Check); 5] {
        [
            ("files", &self.files),
            ("agreement", &self.agreement),
            ("receipts", &self.receipts),
            ("verdict", &self.verdict),
            ("signature", &self.signature),
        ]
    }
}

/// An [`Audit`], with what it could not settle.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FullAudit {
    #[serde(flatten)]
    pub audit: Audit,
    /// The format of the evidence. `None` for a run of another tool.
    pub format_version: Option<u64>,
    /// What was taken on trust, and what else an auditor should know. None of it is damage.
    pub notes: Vec<String>,
    pub file_states: FileStates,
    /// Whether the run before it is there; see [`crate::check_chains`]. It has no part in the conclusion.
    pub chain: Check,
    /// Whether the files that it depended on are those at hand; see [`crate::audit_with_inputs`]. It has none either.
    pub inputs: Check,
    /// Whether its protocol, rows and golden files are the auditor's own. It has none either.
    pub protocol: Check,
    /// It ran only some cases, wrote its golden files, or is a single round.
    pub partial: bool,
    /// All of it was derived again from its events.
    pub replayed: bool,
    /// A `latest.json` that was given names it.
    #[serde(skip)]
    pub(crate) is_latest: bool,
}

impl FullAudit {
    /// Why the run is no full proof of its verdict. `None` if it is intact, our own, whole and replayed.
    pub fn shortcoming(&self) -> Option<String> {
        Some(match self.conclusion {
            Conclusion::Intact if self.partial => "it is partial".to_owned(),
            Conclusion::Intact if !self.replayed => "it is not replayed from its events".to_owned(),
            Conclusion::Intact => return None,
            Conclusion::HashesOnly => "another tool made it".to_owned(),
            other => format!("it is {other}"),
        })
    }
}

/// How the files of a run stand to its manifest.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FileStates {
    /// How many were hashed.
    pub checked: usize,
    pub changed: Vec<String>,
    pub missing: Vec<String>,
    /// They are damage only if the manifest claims to list everything.
    pub unlisted: Vec<String>,
    /// How many of the manifest's paths lie outside the run.
    pub inputs: usize,
}

/// Such as "12 checked, 1 changed, 2 unlisted".
impl fmt::Display for FileStates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} checked", self.checked)?;
        for (paths, state) in [(&self.changed, "changed"), (&self.missing, "missing"), (&self.unlisted, "unlisted")] {
            if !paths.is_empty() {
                write!(f, ", {} {state}", paths.len())?;
            }
        }
        Ok(())
    }
}

impl std::ops::Deref for FullAudit {
    type Target = Audit;

    fn deref(&self) -> &Audit {
        &self.audit
    }
}

/// The checks that only our own runs allow.
pub(crate) struct DeepChecks {
    pub receipts: Check,
    pub verdict: Check,
    pub notes: Vec<String>,
}
