use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

/// As much as the main thread has.
const HELPER_STACK: usize = 8 << 20;

/// Starts a sync that nothing waits for or depends on.
pub(crate) fn in_background(sync: impl FnOnce() -> std::io::Result<()> + Send + 'static) {
    let _ = thread::Builder::new().stack_size(64 << 10).spawn(sync);
}

/// Maps `items` in order on up to `threads` threads, or on all cores. Each thread has a state of its own.
pub fn parallel_map<T: Sync, S: Default, R: Send>(
    items: &[T],
    threads: Option<usize>,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = if items.len() < 2 { 1 } else { threads.unwrap_or_else(cores).min(items.len()) };
    let batch = (items.len() / (threads * 256)).max(1);
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut state = S::default();
        let mut done = Vec::new();
        loop {
            let start = next.fetch_add(batch, Ordering::Relaxed);
            let Some(rest) = items.get(start..).filter(|rest| !rest.is_empty()) else { return done };
            done.push((start, rest.iter().take(batch).map(|item| work(&mut state, item)).collect::<Vec<R>>()));
        }
    };
    let mut batches = thread::scope(|scope| {
        // A thread that cannot be had, as under a memory cap, only makes this slower.
        let spawn = |_| thread::Builder::new().stack_size(HELPER_STACK).spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut batches = worker();
        for helper in helpers {
            batches.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        batches
    });
    batches.sort_unstable_by_key(|(start, _)| *start);
    batches.into_iter().flat_map(|(_, results)| results).collect()
}

/// Runs `aside` on a thread of its own while `main` runs on this one. With `threads` at one, they take turns.
#[doc(hidden)]
pub fn alongside<A: Send, M>(threads: Option<usize>, aside: impl Fn() -> A + Sync, main: impl FnOnce() -> M) -> (A, M) {
    thread::scope(|scope| {
        let spawn = || thread::Builder::new().stack_size(HELPER_STACK).spawn_scoped(scope, &aside).ok();
        let helper = if threads == Some(1) { None } else { spawn() };
        let of_main = main();
        let of_aside = match helper {
            Some(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => aside(),
        };
        (of_aside, of_main)
    })
}

/// As `recv`, but it polls for a moment first. Waking a sleeping core takes longer than such a moment.
pub(crate) fn receive_eagerly<T>(receiver: &Receiver<T>) -> Option<T> {
    const MOMENT: Duration = Duration::from_micros(200);
    let began = Instant::now();
    while began.elapsed() < MOMENT {
        if let Ok(message) = receiver.try_recv() {
            return Some(message);
        }
        thread::yield_now();
    }
    receiver.recv().ok()
}
