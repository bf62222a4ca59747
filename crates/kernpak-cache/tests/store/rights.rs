//! Folders that cannot be written, and folders that others can write.

use std::os::unix::fs::{chown, symlink};

use rustix::process::{Uid, geteuid};

use crate::*;

const NOBODY: u32 = 65534;

/// Modes do not bind root. On Linux a single thread can become another user.
fn without_root(body: fn()) {
    let run = move || {
        let is_bound = !geteuid().is_root() || rustix::thread::set_thread_uid(Uid::from_raw(NOBODY)).is_ok();
        is_bound.then(body)
    };
    if thread::spawn(run).join().unwrap().is_none() {
        skip("root cannot become another user here");
    }
}

#[test]
fn a_read_only_folder_serves_what_it_has_and_takes_nothing() {
    without_root(|| {
        let (folder, cache) = fresh();
        set_mode(put_file(&cache, &key(1), b"code"), 0o400);
        let folders = [folder.path().into(), store(&cache), store(&cache).join("drafts")];
        folders.iter().for_each(|path| set_mode(path, 0o500));
        for cache in [&cache, &Cache::at(folder.path().join("new"))] {
            cache.put(&key(2), b"more");
            cache.remove(&key(1));
            assert_eq!(cache.get(&key(2)), None);
        }
        assert_eq!(cache.get(&key(1)).unwrap(), b"code");
        assert_eq!(cache.clear().unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        folders.iter().for_each(|path| set_mode(path, 0o700));
    });
}

#[test]
fn what_the_cache_makes_is_closed_to_others() {
    let folder = TempDir::new().unwrap();
    let cache = Cache::at(folder.path().join("a/b"));
    cache.put(&key(1), b"code");
    for path in [files(&store(&cache)), vec![store(&cache), folder.path().join("a")]].concat() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn what_others_can_write_is_not_used() {
    let (folder, cache) = fresh();
    set_mode(folder.path(), 0o1777);
    set_mode(put_file(&cache, &key(1), b"code"), 0o666);
    cache.put(&key(2), b"code");
    assert!(cache.get(&key(1)).is_none() && cache.get(&key(2)).is_some());
    set_mode(store(&cache), 0o770);
    cache.put(&key(3), b"code");
    assert_eq!(cache.get(&key(2)), None);
    assert!(cache.usage().unwrap_err().to_string().contains("its mode is 770, wanted 700"));
    set_mode(store(&cache), 0o700);
    assert_eq!(count(&cache), 2);
}

#[test]
fn the_store_of_another_user_is_not_used() {
    let (_folder, cache) = fresh();
    cache.put(&key(1), b"code");
    if !geteuid().is_root() || chown(store(&cache), Some(NOBODY), None).is_err() {
        return skip("only root can give a folder away");
    }
    assert_eq!(cache.get(&key(1)), None);
    assert!(cache.clear().unwrap_err().to_string().contains("belongs to user 65534"));
}

#[test]
fn the_named_folder_may_be_a_link_but_the_store_may_not() {
    let ((folder, cache), (_other, linked)) = (fresh(), fresh());
    cache.put(&key(1), b"code");
    symlink(folder.path(), folder.path().join("link")).unwrap();
    symlink(store(&cache), store(&linked)).unwrap();
    assert!(linked.get(&key(1)).is_none() && linked.clear().is_err());
    assert!(Cache::at(folder.path().join("link")).get(&key(1)).is_some());
}
