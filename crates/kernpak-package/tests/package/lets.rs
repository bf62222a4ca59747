//! Names for expressions.

use super::*;

/// A kernel with those `let` values, whose variant asks for `shared` bytes.
fn using(pairs: &[(&str, &str)], shared: &str) -> Kernel {
    let mut kernel = kernel("k", &["x: in f32[n]"], vec![variant("v", &["sm_90"])]);
    (kernel.lets, kernel.variants[0].shared) = (lets(pairs), Some(expr(shared)));
    kernel
}

fn shared_bytes(kernel: &Kernel) -> Vec<Option<i64>> {
    let variants = KernelPlan::new(kernel, None).unwrap().variants.into_iter().flat_map(Result::unwrap);
    variants.map(|case| case.shared.unwrap().program.as_constant()).collect()
}

/// `a0`, and then `count` names that each make something of the one before.
fn chain(count: usize, step: fn(usize) -> String) -> Kernel {
    let mut kernel = using(&[("a0", "n")], &format!("a{count}"));
    kernel.lets.extend((0..count).map(|index| (format!("a{}", index + 1), expr(&step(index)))));
    kernel
}

#[test]
fn they_come_in_any_order_and_keep_their_parentheses() {
    assert_eq!(shared_bytes(&using(&[("a", "z * 2"), ("z", "1 + 2")], "a * a")), [Some(36)]);
}

#[test]
fn a_variant_adds_to_the_kernels_and_replaces_them() {
    let mut kernel = using(&[("bytes", "tile * depth"), ("tile", "8")], "bytes");
    kernel.variants.push(kernel.variants[0].clone());
    kernel.variants[0].lets = lets(&[("depth", "2")]);
    kernel.variants[1].lets = lets(&[("depth", "3"), ("tile", "100")]);
    kernel.variants[1].label = "w".into();
    assert_eq!(shared_bytes(&kernel), [Some(16), Some(300)]);
    kernel.variants[1].lets.remove("depth");
    let error = kernel.validate().unwrap_err();
    assert_eq!(
        error.to_string(),
        "variant `w` of kernel `k`: in `bytes = tile * depth`, unknown name `depth`; the signature has bytes, n, tile, x"
    );
}

#[test]
fn a_cycle_is_refused() {
    for (pairs, message) in [
        (&[("a", "a + 1")][..], "in `a = a + 1`, `a` is defined by itself"),
        (&[("a", "b"), ("b", "c"), ("c", "2 * a")], "in `a = b`, `a` is defined by itself"),
    ] {
        assert_eq!(fault(&using(pairs, "a")), (Part::Shared, message.into()));
    }
}

#[test]
fn neither_doubling_nor_depth_can_exhaust_the_compiler() {
    let (doubling, deep) = (|index| format!("a{index} + a{index}"), |index| format!("a{index}"));
    assert_eq!(chain(6, doubling).validate(), Ok(()));
    assert_eq!(chain(100, deep).validate(), Ok(()));
    for kernel in [chain(64, doubling), chain(2000, deep)] {
        let (_, message) = fault(&kernel);
        assert!(message.ends_with("the expression is too long"), "{message}");
    }
}

#[test]
fn a_bad_name_is_found_even_if_nothing_uses_it() {
    for (pair, offset, message) in [
        (("x", "1"), 0, "`x` is in the signature, so `let` cannot define it"),
        (("b c", "1"), 0, "`b c` cannot be a name"),
        (("b", "1 + nn"), 4, "unknown name `nn`; did you mean `n`?"),
    ] {
        let mut kernel = using(&[("a", "1"), pair], "0");
        let found = |kernel: &Kernel| kernel.validate().map_err(|e| (e.part, e.offset, e.message));
        assert_eq!(found(&kernel), Err((Part::Let(1), offset, message.into())));
        kernel.variants[0].lets = std::mem::take(&mut kernel.lets);
        assert_eq!(found(&kernel), Err((Part::OwnLet(1), offset, message.into())));
    }
}

#[test]
fn a_let_cannot_bring_the_grid_into_a_guard() {
    let mut kernel = using(&[("groups", "grid.x")], "4 * groups");
    assert_eq!(kernel.validate(), Ok(()));
    kernel.variants[0].when = parsed(&["groups > 1"]);
    let message = "in `groups = grid.x`, `grid.x` is not known yet here; only `args` and `shared` can use it";
    assert_eq!(fault(&kernel), (Part::When(0), message.into()));
}
