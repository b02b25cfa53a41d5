use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const MAX_LINE: usize = 1 << 20;

/// Reads one line from stdin, unbuffered so that the next question finds its own. `None` at the end of input, or once
/// `give_up`, which is asked 20 times a second, says so.
pub fn read_stdin_line(give_up: impl Fn() -> bool) -> Option<String> {
    let stdin = std::io::stdin();
    let tick = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
    let mut line = Vec::new();
    loop {
        if give_up() || line.len() > MAX_LINE {
            return None;
        }
        if matches!(poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&tick)), Ok(0) | Err(Errno::INTR)) {
            continue;
        }
        let mut byte = [0];
        match rustix::io::read(&stdin, &mut byte) {
            Err(Errno::INTR | Errno::AGAIN) => {}
            Ok(1) if byte[0] == b'\n' => break,
            Ok(1) => line.push(byte[0]),
            Ok(_) if !line.is_empty() => break,
            _ => return None,
        }
    }
    Some(String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned())
}
