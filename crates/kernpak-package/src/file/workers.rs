//! Work on several threads, with its results in order and its memory bounded.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::{panic, thread};

use crate::Error;

/// What the jobs that are under way may need between them, however many cores there are.
const MOST_MEMORY: u64 = 512 << 20;

/// Calls `work` for each job on up to `threads` threads, and `take` with each result in turn on this one.
pub(super) fn in_order<Job: Sync, Done: Send>(
    threads: NonZeroUsize,
    jobs: &[Job],
    memory: impl Fn(&Job) -> u64,
    work: impl Fn(&Job) -> Result<Done, Error> + Sync,
    mut take: impl FnMut(&Job, Done) -> Result<(), Error>,
) -> Result<(), Error> {
    if threads.get().min(jobs.len()) < 2 {
        return jobs.iter().try_for_each(|job| take(job, work(job)?));
    }
    thread::scope(|scope| {
        let (mut waiting, mut started, mut used) = (jobs.iter().peekable(), VecDeque::new(), 0);
        loop {
            let has_room = |job: &&Job| {
                started.is_empty() || started.len() < threads.get() && used + memory(job) <= MOST_MEMORY
            };
            if let Some(job) = waiting.next_if(has_room) {
                used += memory(job);
                started.push_back((job, thread::Builder::new().spawn_scoped(scope, || work(job))));
                continue;
            }
            let Some((job, worker)) = started.pop_front() else { return Ok(()) };
            let done = match worker {
                Ok(worker) => worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
                // The system has no thread to spare.
                Err(_) => work(job),
            };
            take(job, done?)?;
            used -= memory(job);
        }
    })
}
