//! One order that agrees with several partial ones.

use std::collections::{BTreeMap, BTreeSet};

/// Every item of `lists`, once, in an order that keeps that of each list. Where the lists leave a choice, the
/// lower `rank` goes first, along with all that must precede it. `None` if the lists contradict each other.
pub(super) fn interleave<T: Ord + Copy, R: Ord + Copy>(
    lists: &[Vec<T>],
    rank: impl Fn(T) -> R,
) -> Option<Vec<T>> {
    let mut urgency = BTreeMap::<T, R>::new();
    let mut followers = BTreeMap::<T, Vec<T>>::new();
    let mut waits = BTreeMap::<T, usize>::new();
    for list in lists {
        let mut best = None;
        for &item in list.iter().rev() {
            let own = best.map_or(rank(item), |best| rank(item).min(best));
            urgency.entry(item).and_modify(|known| *known = own.min(*known)).or_insert(own);
            best = Some(own);
        }
        for pair in list.windows(2) {
            followers.entry(pair[0]).or_default().push(pair[1]);
            *waits.entry(pair[1]).or_default() += 1;
        }
    }
    let free = urgency.iter().filter(|(item, _)| !waits.contains_key(item));
    let mut ready = BTreeSet::from_iter(free.map(|(item, urgency)| (*urgency, *item)));
    let mut order = Vec::new();
    while let Some((_, item)) = ready.pop_first() {
        order.push(item);
        for follower in followers.remove(&item).unwrap_or_default() {
            let left = waits.get_mut(&follower)?;
            *left -= 1;
            ready.extend((*left == 0).then(|| (urgency[&follower], follower)));
        }
    }
    (order.len() == urgency.len()).then_some(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(lists: &[&str]) -> Option<String> {
        let lists = Vec::from_iter(lists.iter().map(|list| list.chars().collect()));
        interleave(&lists, |item| item).map(String::from_iter)
    }

    #[test]
    fn each_list_keeps_its_order_and_rank_decides_the_rest() {
        assert_eq!(joined(&["zc", "yc", "cb"]).unwrap(), "yzcb");
        assert_eq!(joined(&["b", "za"]).unwrap(), "zab");
        assert_eq!(joined(&["ab", "bc", "ca"]), None);
    }
}
