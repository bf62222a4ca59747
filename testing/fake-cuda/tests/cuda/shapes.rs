//! Open ranks, broadcasts, `let` and `require`.

use crate::*;

#[test]
fn an_open_rank_takes_any_leading_axes_that_agree() {
    let keys = "params = ['x: in f32[..., cols]', 'sums: out f32[...]', 'other: in f32[...a]']
        let = { rows = 'numel(x) / cols' }
        args = ['rows', 'cols', 'rank(x)', 'dim(x, -3)', 'rank(other)']";
    probe("u32 u32 u32 u32 u32", keys, |k| {
        let other = k.floats(&[9, 9]);
        let slots = |x: &[usize], sums: &[usize]| k.slots((&k.floats(x), &k.floats(sums), &other));
        assert_eq!(slots(&[5], &[]), [1, 5, 1, 1, 2]);
        assert_eq!(slots(&[2, 3, 5], &[2, 3]), [6, 5, 3, 2, 2]);
        assert_eq!(slots(&[2, 1, 1, 1, 1, 4, 3, 5], &[2, 1, 1, 1, 1, 4, 3]), [24, 5, 8, 4, 2]);
        for sums in [&[3, 2][..], &[6], &[1, 2, 3], &[2, 1]] {
            assert_eq!(
                k.problem("sums", (&k.floats(&[2, 3, 5]), &k.floats(sums), &other)),
                format!("is f32{sums:?}, but the signature says f32[...], where `x` makes `...` [2, 3]")
            );
        }
        assert_eq!(
            k.problem("x", (&k.floats(&[]), &k.floats(&[]), &other)),
            "is f32[], but the signature says f32[..., cols]"
        );
    });
}

#[test]
fn open_strides_leave_the_leading_axes_free() {
    let keys = "params = ['x: in f32[..., n] strides[..., 1]']
        args = ['stride(x, -3)', 'stride(x, -2)', 'stride(x, -1)']";
    probe("u32 u32 u32", keys, |k| {
        let memory = k.floats(&[256]);
        assert_eq!(k.slots((&view(&memory, 0, &[2, 3, 4], &[7, 50, 1]),)), [7, 50, 1]);
        assert_eq!(k.slots((&view(&memory, 0, &[3, 4], &[9, 1]),)), [0, 9, 1]);
        assert_eq!(
            k.problem("x", (&view(&memory, 0, &[3, 4], &[1, 3]),)),
            "is f32[3, 4] strides[1, 3], but the signature says f32[..., n] strides[..., 1]"
        );
    });
}

#[test]
fn a_broadcast_has_a_stride_of_zero_on_each_axis_that_is_stretched() {
    let keys = "params = ['b: in f32[..., n] broadcast', 'x: in f32[..., n]']
        args = ['stride(b, -3)', 'stride(b, -2)', 'stride(b, -1)']";
    probe("u32 u32 u32", keys, |k| {
        let x = k.floats(&[2, 3, 4]);
        let cases: [(&[usize], _); 7] = [
            (&[2, 3, 4], [12, 4, 1]),
            (&[2, 1, 4], [4, 0, 1]),
            (&[2, 3, 1], [3, 1, 0]),
            (&[3, 1], [0, 1, 0]),
            (&[4], [0, 0, 1]),
            (&[1], [0, 0, 0]),
            (&[], [0, 0, 0]),
        ];
        for (shape, strides) in cases {
            assert_eq!(k.slots((&k.floats(shape), &x)), strides, "{shape:?}");
        }
        assert_eq!(k.slots((&k.floats(&[4, 3]).transpose(0, 1).unwrap(), &x)), [0, 1, 3]);
        let cases: [(&[usize], _); 3] = [
            (&[3], "n is 4"),
            (&[2, 4], "`x` makes `...` [2, 3]"),
            (&[1, 2, 3, 4], "`x` makes `...` [2, 3]"),
        ];
        for (shape, reason) in cases {
            assert_eq!(
                k.problem("b", (&k.floats(shape), &x)),
                format!("is f32{shape:?}, but the signature says f32[..., n] broadcast, where {reason}")
            );
        }
    });
}

#[test]
fn a_variants_let_replaces_the_kernels_wherever_it_is_used() {
    let keys = "params = ['n: i64']
        let = { groups = 'cdiv(n, tile)', tile = 10, unused = '1 / (n - n)' }
        grid = 'groups'
        args = ['tile * tile']
        variant = [{ label = 'large', when = 'groups > 5', let = { tile = 100 } }, { label = 'small' }]";
    probe("u32", keys, |k| {
        for (n, groups, square) in [(500, 50, 100), (501, 6, 10_000)] {
            assert_eq!((k.launch((n,)).grid[0], k.slots((n,))), (groups, vec![square]));
        }
    });
}

#[test]
fn the_first_requirement_that_fails_is_named_with_its_values() {
    let keys = "params = ['x: in f32[n]', 'heads: i32 = 4']
        let = { width = 'n / heads' }
        require = ['heads > 0 && n % heads == 0', 'width <= 8']
        args = ['width']";
    probe("u32", keys, |k| {
        assert_eq!(k.slots((&k.floats(&[32]),)), [8]);
        assert_eq!(k.refusal((&k.floats(&[32]), 0)), "`k` requires `heads > 0` (argument `heads` is 0)");
        assert_eq!(
            k.refusal((&k.floats(&[30]),)),
            "`k` requires `n % heads == 0` (n is 30; argument `heads` is 4 by default)"
        );
        assert_eq!(
            k.refusal((&k.floats(&[32]), 2)),
            "`k` requires `width <= 8` (width is `n / heads`; n is 32; argument `heads` is 2)"
        );
    });
}

#[test]
fn dense_describes_the_arguments_own_view() {
    let keys = "params = ['x: in f32[m, n] strides[a, b]', 'w: in f32[m, n]? broadcast', 'y: in f32[m, n]']
        args = ['u32(dense(x))', 'u32(dense(w))', 'u32(dense(y))']
        when = 'present(w) || dense(w)'";
    probe("u32 u32 u32", keys, |k| {
        let (memory, y) = (k.floats(&[64]), k.floats(&[3, 4]));
        let (gapped, transposed) = (view(&memory, 0, &[3, 4], &[5, 1]), view(&memory, 0, &[3, 4], &[1, 3]));
        assert_eq!(k.slots((&y, &gapped, &y)), [1, 0, 1]);
        assert_eq!(k.slots((&y, kernpak::Arg::None, &y)), [1, 1, 1]);
        assert_eq!(k.slots((&transposed, &k.floats(&[4]), &y)), [0, 1, 1]);
        assert_eq!(k.slots((&gapped, &view(&memory, 0, &[1, 4], &[9, 1]), &y)), [0, 1, 1]);
    });
}
