//! Keys, hits, misses and damage.

use crate::*;

#[test]
fn an_entry_is_kept_replaced_and_removed() {
    let (folder, cache) = fresh();
    for bytes in [&b"first"[..], &[], &[7; 100_000]] {
        cache.put(&key(1), bytes);
        assert_eq!(Cache::at(folder.path()).get(&key(1)).unwrap(), bytes);
    }
    assert_eq!((cache.get(&key(2)), count(&cache)), (None, 1));
    cache.remove(&key(1));
    assert_eq!((cache.get(&key(1)), count(&cache)), (None, 0));
}

#[test]
fn only_a_put_into_a_cache_that_is_on_makes_files() {
    let (folder, cache) = fresh();
    let off = cache.clone().with_limit(0);
    assert_eq!((&off, off.folder()), (&Cache::disabled(), None));
    assert_ne!(cache, cache.clone().with_limit(1));
    off.put(&key(1), b"code");
    cache.remove(&key(1));
    assert_eq!((cache.get(&key(1)), count(&cache), cache.clear().unwrap().total.entries), (None, 0, 0));
    assert!(files(folder.path()).is_empty());
    cache.put(&key(1), b"code");
    assert_eq!((off.get(&key(1)), off.clear().unwrap().total.entries), (None, 1));
}

#[test]
fn the_kind_and_each_part_and_boundary_are_in_the_key() {
    let (_folder, cache) = fresh();
    let parts: [&[&str]; 6] = [&[], &[""], &["ab", "c"], &["a", "bc"], &["c", "ab"], &["abc"]];
    let mut keys = Vec::new();
    for (kind, parts) in ["level-zero", "../up", "___up"].into_iter().flat_map(|k| parts.map(|p| (k, p))) {
        let mut builder = Key::builder(kind);
        keys.push(parts.iter().fold(&mut builder, |builder, part| builder.add(part)).finish());
    }
    keys.iter().zip(0..).for_each(|(key, number)| cache.put(key, &[number]));
    keys.iter().zip(0..).for_each(|(key, number)| assert_eq!(cache.get(key).unwrap(), [number]));
    let kinds = cache.usage().unwrap().kinds;
    let kinds: Vec<_> =
        kinds.iter().map(|(kind, amount)| (&kind[..], amount.entries, amount.bytes)).collect();
    assert_eq!(kinds, [("___up", 12, 12 * 41), ("level-zero", 6, 6 * 41)]);
}

#[test]
fn any_flipped_byte_or_other_length_is_a_miss() {
    let (_folder, cache) = fresh();
    let path = put_file(&cache, &key(1), b"machine code");
    let whole = fs::read(&path).unwrap();
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 0x80;
        for damaged in [&flipped, &whole[..position], &[&whole[..], &whole[position..]].concat()] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(&key(1)), None, "{damaged:?}");
        }
    }
    cache.put(&key(1), b"again");
    assert_eq!(cache.get(&key(1)).unwrap(), b"again");
}

#[test]
fn an_entry_under_the_name_of_another_is_a_miss() {
    let (_folder, cache) = fresh();
    fs::rename(put_file(&cache, &key(1), b"one"), put_file(&cache, &key(2), b"two")).unwrap();
    assert_eq!(cache.get(&key(2)), None);
}
