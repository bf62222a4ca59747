//! Says many combinations of values at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;

/// Some values for each of several names, in every combination.
pub type Product = Vec<Vec<String>>;

/// Joins the combinations that have equal payloads into few products, in the order that they first come.
pub fn merge<T: Eq + Hash>(combinations: Vec<(Vec<String>, T)>) -> Vec<(Product, T)> {
    let names = combinations.first().map_or(0, |(values, _)| values.len());
    let single = |values: Vec<String>| values.into_iter().map(|value| vec![value]).collect();
    let mut products: Vec<(Product, T)> =
        combinations.into_iter().map(|(values, payload)| (single(values), payload)).collect();
    for name in (0..names).rev() {
        let mut joined = HashMap::new();
        for (order, (mut product, payload)) in products.into_iter().enumerate() {
            let values = mem::take(&mut product[name]);
            joined.entry((product, payload)).or_insert((order, Vec::new())).1.extend(values);
        }
        let mut joined = Vec::from_iter(joined);
        joined.sort_by_key(|(_, (order, _))| *order);
        let restore = |((mut product, payload), (_, values)): ((Product, T), (usize, Vec<String>))| {
            product[name] = values;
            (product, payload)
        };
        products = joined.into_iter().map(restore).collect();
    }
    products
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_hold_only_the_combinations_that_were_given() {
        let combinations =
            [("a", "x", 1), ("a", "y", 1), ("b", "x", 1), ("b", "y", 2), ("c", "x", 1), ("c", "y", 1)];
        let merged = merge(combinations.map(|(a, b, payload)| (vec![a.into(), b.into()], payload)).into());
        let text = merged
            .iter()
            .map(|(names, payload)| format!("{} {} {payload}", names[0].concat(), names[1].concat()));
        assert_eq!(Vec::from_iter(text), ["ac xy 1", "b x 1", "b y 2"]);
    }
}
