//! Races, kills and a full disk. Each test starts this program again, to run the same test as a child.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use crate::*;

const CHILD: &str = "KERNPAK_TEST_CHILD";

/// In a child, its number and its cache, once the parent has closed its input.
fn as_child() -> Option<(u8, Cache)> {
    let number = env::var(CHILD).ok()?.parse().unwrap();
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
    Some((number, Cache::from_environment()))
}

/// `command` runs this program.
fn start(mut command: Command, number: u8, cache: &Cache) -> Child {
    command.args(["--exact", thread::current().name().unwrap()]).env(CHILD, number.to_string());
    command.env("KERNPAK_CACHE_DIR", cache.folder().unwrap());
    command.env("KERNPAK_CACHE_SIZE", cache.limit().to_string());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn this_program() -> Command {
    Command::new(env::current_exe().unwrap())
}

fn passes(child: Child) {
    let output = child.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

fn race(cache: &Cache) {
    let mut children: Vec<_> = (0..16).map(|number| start(this_program(), number, cache)).collect();
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    children.into_iter().for_each(passes);
    assert!(drafts(cache).is_empty());
}

/// Each writer has its own bytes and length, so that a mixture shows.
fn payload(number: u64, writer: u8) -> Vec<u8> {
    [writer, number as u8].repeat(20_000 + 1000 * usize::from(writer))
}

fn is_whole(number: u64, bytes: &[u8]) -> bool {
    bytes == payload(number, bytes[0])
}

#[test]
fn sixteen_processes_race_on_cold_keys() {
    if let Some((writer, cache)) = as_child() {
        for number in 0..40 {
            assert!(cache.get(&key(number)).is_none_or(|bytes| is_whole(number, &bytes)));
            cache.put(&key(number), &payload(number, writer));
            // Half an entry would be a miss, so from here on each read must hit.
            (0..4).for_each(|_| assert!(is_whole(number, &cache.get(&key(number)).unwrap())));
        }
        return;
    }
    let (folder, _) = fresh();
    let cache = Cache::at(folder.path().join("not/yet/made"));
    race(&cache);
    assert_eq!(count(&cache), 40);
}

#[test]
fn sixteen_processes_that_evict_lose_no_count() {
    if let Some((writer, cache)) = as_child() {
        for number in (0..30).map(|step| u64::from(writer) * 10 + step) {
            cache.put(&key(number), &payload(number, writer));
            assert!(cache.get(&key(number)).is_none_or(|bytes| is_whole(number, &bytes)));
        }
        return;
    }
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(1 << 20);
    race(&cache);
    let counted = store(&cache).join("ledger").metadata().unwrap().len() * BLOCK;
    assert!(cache.usage().unwrap().total.bytes <= counted);
    cache.put(&key(0), b"code");
    assert!(cache.usage().unwrap().total.bytes <= cache.limit());
}

/// Kills children until one leaves a draft whose length is `wanted`.
fn kill_during(cache: &Cache, wanted: impl Fn(u64) -> bool) {
    let is_due = || drafts(cache).iter().any(|path| path.metadata().is_ok_and(|file| wanted(file.len())));
    for _ in 0..100 {
        let mut child = start(this_program(), 0, cache);
        drop(child.stdin.take());
        while !is_due() && child.try_wait().unwrap().is_none() {
            thread::yield_now();
        }
        child.kill().unwrap();
        if child.wait().unwrap().signal() == Some(9) && is_due() {
            return;
        }
    }
    panic!("no kill landed in time");
}

/// A kill can also leave an empty draft, which goes by age.
fn has_leftovers(cache: &Cache) -> bool {
    drafts(cache).iter().any(|path| path.metadata().unwrap().len() > 0)
}

#[test]
fn a_writer_that_is_killed_leaves_the_old_entry_and_holds_nobody_up() {
    let large = vec![7; 16 << 20];
    if let Some((_, cache)) = as_child() {
        return (0..10).for_each(|_| cache.put(&key(1), &large));
    }
    let (_folder, cache) = fresh();
    let kill = || kill_during(&cache, |length| (BLOCK..large.len() as u64).contains(&length));
    for _ in 0..3 {
        cache.put(&key(1), b"old");
        assert!(cache.get(&key(1)).unwrap() == b"old" && !has_leftovers(&cache));
        kill();
        assert!(cache.get(&key(1)).is_some_and(|bytes| bytes == b"old" || bytes == large));
    }
    cache.clear().unwrap();
    assert!(!has_leftovers(&cache));
}

#[test]
fn the_cap_holds_after_a_kill_during_eviction() {
    if let Some((_, cache)) = as_child() {
        return cache.put(&key(0), b"code");
    }
    let (_folder, cache) = fresh();
    let small = cache.clone().with_limit(10 * BLOCK);
    let ledger = store(&cache).join("ledger");
    let was_caught = (0..100).any(|_| {
        (0..1000).for_each(|number| cache.put(&key(number), b"code"));
        let mut child = start(this_program(), 0, &small);
        drop(child.stdin.take());
        while ledger.metadata().unwrap().len() > 0 && child.try_wait().unwrap().is_none() {
            thread::yield_now();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        ledger.metadata().unwrap().len() == 0 && count(&cache) > 10
    });
    assert!(was_caught, "no kill landed in time");
    small.put(&key(0), b"code");
    assert!(count(&cache) <= 10 && !has_leftovers(&cache));
}

#[test]
fn a_full_disk_takes_nothing_and_keeps_what_it_has() {
    if let Some((_, cache)) = as_child() {
        cache.put(&key(1), b"code");
        // This write fails half way, and the later ones at once.
        cache.put(&key(1), &vec![1; 2 << 20]);
        let filler = cache.folder().unwrap().join("filler");
        assert_eq!(fs::write(&filler, vec![0; 2 << 20]).unwrap_err().kind(), io::ErrorKind::StorageFull);
        cache.put(&key(2), b"more");
        assert_eq!((cache.get(&key(1)).unwrap(), cache.get(&key(2))), (b"code".into(), None));
        assert!(drafts(&cache).is_empty());
        fs::remove_file(filler).unwrap();
        cache.put(&key(2), b"more");
        return assert_eq!(cache.get(&key(2)).unwrap(), b"more");
    }
    let (folder, cache) = fresh();
    // The mount is seen only by this command, and ends with it.
    let on_small_disk = |program: PathBuf| {
        let mut command = Command::new("unshare");
        let script = r#"mount -t tmpfs -o size=1m small "$0" && exec "$@""#;
        command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(folder.path()).arg(program);
        command
    };
    if !on_small_disk("true".into()).output().is_ok_and(|output| output.status.success()) {
        return skip("`unshare` cannot mount a small disk here");
    }
    passes(start(on_small_disk(env::current_exe().unwrap()), 0, &cache));
}
