//! Child processes that cannot outlive the runner.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::dir::Dir;

/// Makes `command` start as the leader of a new process group. On Linux it also dies with the thread that starts it.
pub fn isolate(command: &mut Command) {
    command.process_group(0);
    #[cfg(target_os = "linux")]
    {
        let die_with_parent = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
        // SAFETY: the hook makes one system call and does not allocate.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(die_with_parent);
        }
    }
}

/// The group of a process started under [`isolate`]. Dropping it kills every member.
pub struct ProcessGroup {
    leader: Option<Pid>,
    watchdog: Option<Child>,
}

impl ProcessGroup {
    pub fn led_by(pid: Option<u32>) -> ProcessGroup {
        ProcessGroup::holding(pid, None)
    }

    /// As [`ProcessGroup::led_by`]. If the runner is killed, the lock on `locked` lasts until the group is gone.
    pub fn holding(pid: Option<u32>, locked: Option<&Dir>) -> ProcessGroup {
        let leader = pid.and_then(|pid| i32::try_from(pid).ok()).and_then(Pid::from_raw);
        ProcessGroup { leader, watchdog: pid.and_then(|group| watchdog(group, locked)) }
    }

    pub fn terminate(&self) {
        self.send(Signal::TERM);
    }

    pub fn kill(&self) {
        self.send(Signal::KILL);
    }

    pub fn is_empty(&self) -> bool {
        self.leader.is_none_or(|leader| test_kill_process_group(leader).is_err())
    }

    fn send(&self, signal: Signal) {
        if let Some(leader) = self.leader {
            // The only likely error says that the group is gone, which is the aim.
            let _ = kill_process_group(leader, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
        if let Some(mut watchdog) = self.watchdog.take() {
            let _ = watchdog.kill();
            let _ = watchdog.wait();
        }
    }
}

/// A shell that kills the group when its stdin closes, which happens even if the runner gets SIGKILL. The parent-death
/// signal reaches only the direct child, and under `npx` or `uvx` that is not the server.
fn watchdog(group: u32, locked: Option<&Dir>) -> Option<Child> {
    // The wait is bounded, because a zombie stays in its group until init reaps it.
    const SCRIPT: &str =
        r#"read _; kill -s KILL -- "-$0"; for _ in 1 2 3 4 5; do kill -s 0 -- "-$0" || break; sleep 0.02; done"#;
    // A lock belongs to the open folder, so any inherited handle on it will do.
    let lock = locked.and_then(|dir| dir.duplicate().ok()).map_or_else(Stdio::null, |dir| dir.into_file().into());
    Command::new("/bin/sh")
        .args(["-c", SCRIPT, &group.to_string()])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(lock)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .ok()
}

/// By Linux's number for it, on any system, so that a run means the same wherever it is verified.
pub fn exit_signal(status: ExitStatus) -> Option<i32> {
    // Of the signals that end a process, these have other numbers on macOS.
    const AS_ON_LINUX: [(Signal, i32); 4] =
        [(Signal::BUS, 7), (Signal::USR1, 10), (Signal::USR2, 12), (Signal::SYS, 31)];
    let number = status.signal()?;
    Some(AS_ON_LINUX.iter().find(|(signal, _)| signal.as_raw() == number).map_or(number, |(_, on_linux)| *on_linux))
}

/// One end of a pipe.
pub type Pipe = std::os::fd::OwnedFd;

/// Resolves a command as a shell started in `base` would: by `search_path` unless it holds a slash.
pub fn find_program(command: &str, base: &Path, search_path: Option<&OsStr>) -> Option<PathBuf> {
    if command.contains('/') {
        return Some(base.join(command)).filter(|path| path.exists());
    }
    let executable = |path: &PathBuf| path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
    let search_path = search_path.unwrap_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"));
    std::env::split_paths(search_path).map(|folder| base.join(folder).join(command)).find(executable)
}

/// Writes as much as a non-blocking pipe takes at once.
pub fn write_now(pipe: impl AsFd, bytes: &[u8]) -> std::io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::write(&pipe, bytes))?)
}

/// How many bytes wait in a pipe, where the system tells that to its writer. macOS always says 0.
pub fn unread_bytes(pipe: impl AsFd) -> Option<u64> {
    rustix::io::ioctl_fionread(pipe).ok()
}

/// The program that shows a URL in the user's browser, if they have a screen.
pub fn url_opener() -> Option<&'static str> {
    if cfg!(target_os = "macos") {
        return Some("open");
    }
    ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some()).then_some("xdg-open")
}
