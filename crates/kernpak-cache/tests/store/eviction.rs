//! The cap, and what may be deleted.

use std::os::unix::fs::symlink;

use crate::*;

#[test]
fn the_least_recently_used_go_first_whatever_their_kind() {
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(10 * BLOCK);
    (0..10).for_each(|number| cache.put(&key(number), b"code"));
    assert!(count(&cache) == 10 && cache.get(&key(0)).is_some() && cache.get(&key(2)).is_some());
    cache.put(&Key::builder("vulkan").finish(), b"code");
    let gone: Vec<_> = (0..10).filter(|number| cache.get(&key(*number)).is_none()).collect();
    assert_eq!((gone, count(&cache)), (vec![1, 3], 9));
}

#[test]
fn the_cap_holds_after_every_put_even_if_the_ledger_is_lost() {
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(40 * BLOCK);
    for number in 0..300 {
        cache.put(&key(number % 70), &vec![1; number as usize * 7919 % 30_000]);
        assert!(cache.usage().unwrap().total.bytes <= cache.limit());
        assert!(cache.get(&key(number % 70)).is_some());
        if number % 17 == 0 {
            fs::remove_file(store(&cache).join("ledger")).unwrap();
        }
    }
}

#[test]
fn an_entry_may_fill_the_cache_but_a_larger_one_evicts_nothing() {
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(20 * BLOCK);
    cache.put(&key(0), b"code");
    cache.put(&key(1), &[1; 20 * BLOCK as usize]);
    assert!(cache.get(&key(0)).is_some() && cache.get(&key(1)).is_none());
    cache.put(&key(1), &[1; 19 * BLOCK as usize + 1]);
    assert!(cache.get(&key(0)).is_none() && cache.get(&key(1)).is_some());
}

#[test]
fn a_full_cache_is_listed_once_for_each_tenth_that_is_put() {
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(100 * BLOCK);
    (0..=100).for_each(|number| cache.put(&key(number), b"code"));
    // Any listing would find this entry, and evict it as too large.
    let bait = store(&cache).join(format!("cuda.{}.entry", "0".repeat(64)));
    fs::write(&bait, vec![0; 200 * BLOCK as usize]).unwrap();
    (200..210).for_each(|number| cache.put(&key(number), b"code"));
    assert!(bait.exists());
    cache.put(&key(210), b"code");
    assert!(!bait.exists());
}

#[test]
fn a_large_cache_evicts_in_batches_unless_the_cap_needs_more() {
    let (_folder, cache) = fresh();
    let cache = cache.with_limit(3000 * BLOCK);
    (0..=3000).for_each(|number| cache.put(&key(number), b"code"));
    assert_eq!(count(&cache), 3001 - 256);
    cache.clone().with_limit(2000 * BLOCK).put(&key(0), b"code");
    assert_eq!(count(&cache), 2000);
}

#[test]
fn files_that_are_not_ours_outlive_eviction_and_clearing() {
    let (folder, cache) = fresh();
    let cache = cache.with_limit(2 * BLOCK);
    cache.put(&key(0), b"code");
    let like_ours = |digit: &str| format!("cuda.{}.entry", digit.repeat(64));
    let mut others = vec![folder.path().join("ledger"), folder.path().join(like_ours("0"))];
    let inside = ["notes.txt", "cuda.1.entry", "drafts/letter.draft", &format!("{}/file", like_ours("1"))];
    others.extend(inside.map(|name| store(&cache).join(name)));
    for path in &others {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "mine").unwrap();
    }
    others.push(store(&cache).join(like_ours("2")));
    symlink(&others[0], others.last().unwrap()).unwrap();
    (1..9).for_each(|number| cache.put(&key(number), b"code"));
    assert_eq!((cache.clear().unwrap().total.entries, count(&cache)), (2, 0));
    others.iter().for_each(|path| assert_eq!(fs::read(path).unwrap(), b"mine"));
}
