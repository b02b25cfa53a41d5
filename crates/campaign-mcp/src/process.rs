//! A child process with everything that it starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use campaign_os::{Dir, ProcessGroup};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub command: String,
    pub args: Vec<String>,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// Where a relative command starts.
    pub base: PathBuf,
}

impl Launch {
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Looks on the child's `PATH`, or on ours if the child gets none.
    pub fn find(&self, command: &str) -> Option<PathBuf> {
        campaign_os::find_program(command, &self.base, self.variable("PATH").or(std::env::var_os("PATH").as_deref()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exited with status {code}"),
            (_, Some(signal)) => write!(f, "was killed by signal {signal}"),
            _ => write!(f, "closed its stdout"),
        }
    }
}

/// Dropping it kills the whole process group.
pub struct Process {
    group: ProcessGroup,
    exit: watch::Receiver<Option<Exit>>,
}

impl Process {
    pub fn spawn(launch: &Launch) -> io::Result<(Process, ChildStdin, ChildStdout, ChildStderr)> {
        Process::spawn_holding(launch, None)
    }

    /// If the runner is killed, the lock on `locked` lasts until this process and its children are gone.
    #[doc(hidden)]
    pub fn spawn_holding(
        launch: &Launch,
        locked: Option<&Dir>,
    ) -> io::Result<(Process, ChildStdin, ChildStdout, ChildStderr)> {
        if !launch.cwd.is_dir() {
            return Err(io::Error::other("its `cwd` is not a folder"));
        }
        let hint = if launch.command.contains(' ') {
            "put its arguments in a list of their own"
        } else {
            "install it, or correct the path"
        };
        let program =
            launch.find(&launch.command).ok_or_else(|| io::Error::other(format!("it was not found; {hint}")))?;
        let mut command = Command::new(program);
        command.args(&launch.args).env_clear().envs(&launch.env).current_dir(&launch.cwd);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        campaign_os::isolate(command.as_std_mut());
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                io::Error::other("it is not executable (permission denied); try `chmod +x`")
            }
            io::ErrorKind::NotFound => io::Error::other("its interpreter was not found; check its `#!` line"),
            _ => error,
        })?;
        let group = ProcessGroup::holding(child.id(), locked);
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("its pipes could not be opened"));
        };
        let (exited, exit) = watch::channel(None);
        tokio::spawn(async move {
            let status =
                child.wait().await.map(|status| Exit { code: status.code(), signal: campaign_os::exit_signal(status) });
            exited.send_replace(Some(status.unwrap_or_default()));
        });
        Ok((Process { group, exit }, stdin, stdout, stderr))
    }

    pub fn exit(&self) -> Option<Exit> {
        *self.exit.borrow()
    }

    pub fn exited(&self) -> impl Future<Output = Exit> + Send + use<> {
        let mut exit = self.exit.clone();
        async move { exit.wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or_default() }
    }

    /// Waits `patience` for the process to leave by itself, then sends SIGTERM, then SIGKILL. `hurry` ends the waiting.
    pub async fn stop(&self, patience: Duration, hurry: impl Future<Output = ()>) -> Exit {
        let gently = async {
            let _ = timeout(patience, self.exited()).await;
            self.group.terminate();
            let _ = timeout(GRACE, self.exited()).await;
            self.emptied(GRACE / 4).await;
        };
        tokio::select! { () = gently => {}, () = hurry => {} }
        self.kill().await
    }

    pub async fn kill(&self) -> Exit {
        self.group.kill();
        let exit = timeout(GRACE, self.exited()).await.unwrap_or_default();
        self.emptied(GRACE / 20).await;
        exit
    }

    /// Bounded, because an orphan stays in the group until init reaps it, and a container's init may never do so.
    async fn emptied(&self, patience: Duration) {
        let poll = async {
            while !self.group.is_empty() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let _ = timeout(patience, poll).await;
    }
}
