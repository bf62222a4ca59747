//! Gives variants short labels that tell them apart.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

/// Chooses one label from each list, which runs from the shortest to the most specific.
///
/// Lists that start alike move on together, no further than helps. What still collides, or is
/// among `taken`, gets a number.
pub(crate) fn choose(choices: &[Vec<String>], mut taken: HashSet<String>) -> Vec<String> {
    let at = |index: usize, level: usize| {
        choices[index].get(level).or(choices[index].last()).map_or("unnamed", String::as_str)
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    (0..choices.len()).for_each(|index| groups.entry(at(index, 0)).or_default().push(index));
    let mut labels = vec![String::new(); choices.len()];
    // Each label's numbers go on from its last, or thousands of one name would take quadratic time.
    let mut numbers = HashMap::new();
    for group in groups.values() {
        let free = |&level: &usize| {
            let labels = group.iter().map(|&index| at(index, level));
            labels.filter(|label| !taken.contains(*label)).collect::<HashSet<_>>().len()
        };
        let levels = group.iter().map(|&index| choices[index].len()).max().unwrap_or(0);
        let level = (0..levels).rev().max_by_key(free).unwrap_or(0);
        for &index in group {
            let label = at(index, level).replace(char::is_control, "_");
            let number = numbers.entry(label.clone()).or_insert(1);
            labels[index] = numbered_from(number, &label, "#", |label| taken.insert(label.into()));
        }
    }
    labels
}

/// `name` or, if `claim` refuses that, the first of `name{joint}2`, `name{joint}3`... that it takes.
pub(crate) fn numbered(name: &str, joint: &str, claim: impl FnMut(&str) -> bool) -> String {
    numbered_from(&mut 1, name, joint, claim)
}

fn numbered_from(number: &mut u64, name: &str, joint: &str, mut claim: impl FnMut(&str) -> bool) -> String {
    let mut candidate = name.to_string();
    while !claim(&candidate) {
        *number += 1;
        candidate = format!("{name}{joint}{number}");
    }
    candidate
}

/// The last part of `path`, then the last two, and so on.
pub(crate) fn tails(path: &Path) -> Vec<String> {
    let mut tails: Vec<String> = Vec::new();
    for part in path.ancestors().filter_map(Path::file_name).map(OsStr::to_string_lossy) {
        tails.push(tails.last().map_or_else(|| part.to_string(), |tail| format!("{part}/{tail}")));
    }
    tails
}

/// Leaves room for a target and an extension within any file system's limit.
const LONGEST_STEM: usize = 80;

/// What is safe of `name` in a file's name, or else `fallback`.
pub(crate) fn safe_stem(name: &str, fallback: &str) -> String {
    let safe = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(LONGEST_STEM);
    Some(safe.collect::<String>()).filter(|stem| !stem.is_empty()).unwrap_or(fallback.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_grow_only_as_far_as_tells_them_apart() {
        let paths = ["/r/a/x/k.ptx", "/r/b/x/k.ptx", "/r/lib.so", "/r/lib.so", "/r/one.ptx", "/r/mine"];
        let choices = paths.map(|path| tails(Path::new(path)));
        let labels = choose(&choices, ["mine".to_string()].into());
        assert_eq!(labels, ["a/x/k.ptx", "b/x/k.ptx", "lib.so", "lib.so#2", "one.ptx", "r/mine"]);
    }

    #[test]
    fn many_of_one_name_are_numbered_around_those_that_are_taken() {
        let labels = choose(&vec![vec!["k".into()]; 50_000], ["k#3".to_string()].into());
        assert_eq!([&labels[..3], &labels[49_999..]].concat(), ["k", "k#2", "k#4", "k#50001"]);
    }
}
