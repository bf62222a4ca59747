//! Type variables, type selectors and opaque blocks.

use kernpak::Arg;
use kernpak::DType::{BF16, F16, F32, F64, I8, I32, U8};

use crate::*;

const FAMILY: &str = "types = { T = ['f16', 'bf16', 'f32'] }
    params = ['alpha: T', 'x: in T[n]', 'y: out T[n]']
    args = ['x', 'y', 'sizeof(T) * n', 'f32(alpha)', 'T == bf16']";

#[test]
fn buffers_set_a_type_variable_that_scalars_are_rounded_to() {
    probe("u64 u64 u32 f32 u8", FAMILY, |k| {
        for (dtype, bytes, third) in [(F16, 10, 0.333_251_95), (BF16, 10, 0.333_984_38), (F32, 20, 1.0 / 3.0)]
        {
            let (x, y) = (k.buffer(dtype, &[5]), k.buffer(dtype, &[5]));
            let expected = [address(&x), address(&y), bytes, bits(third), (dtype == BF16).into()];
            assert_eq!(k.slots((1.0 / 3.0, &x, &y)), expected);
        }
    });
}

#[test]
fn a_type_outside_the_family_or_unlike_the_others_is_refused() {
    probe("u64 u64 u32 f32 u8", FAMILY, |k| {
        let [half, other_half, single, double] = [F16, F16, F32, F64].map(|dtype| k.buffer(dtype, &[5]));
        assert_eq!(
            k.problem("x", (1, &double, &single)),
            "is f64[5], but the signature says T[n], where T is f16, bf16 or f32"
        );
        assert_eq!(
            k.problem("y", (1, &half, &single)),
            "is f32[5], but the signature says T[n], where T is f16 in this call"
        );
        k.launch((1.0, &half, &other_half));
        assert_eq!(k.problem("alpha", (1e6, &half, &other_half)), "is 1000000.0, which does not fit f16");
    });
}

#[test]
fn a_scalar_of_variable_type_arrives_with_that_types_bits() {
    let keys = "types = { T = ['f32', 'i32'] }
        params = ['x: in T[n]', 'value: T = 2']
        args = ['value', 'T(3)']";
    probe("b32 b32", keys, |k| {
        let (floats, integers) = (k.buffer(F32, &[1]), k.buffer(I32, &[1]));
        assert_eq!(k.slots((&floats, -7)), [bits(-7.0), bits(3.0)]);
        assert_eq!(k.slots((&integers, -7)), [0xffff_fff9, 3]);
        assert_eq!(k.slots((&floats,)), [bits(2.0), bits(3.0)]);
        assert_eq!(k.slots((&integers,)), [2, 3]);
        assert_eq!(k.problem("value", (&integers, 0.5)), "is the float 0.5, but the signature says i32");
    });
}

#[test]
fn a_matrix_over_a_type_variable_guards_each_variant() {
    let keys = "types = { T = ['f16', 'f32', 'f64'] }
        params = ['x: in T[n]']
        variant = [{ label = 'for_{T}', matrix = { T = ['f16', 'f32'] }, args = ['x', 'sizeof({T})'] }]";
    probe("u64 u32", keys, |k| {
        for (dtype, label) in [(F16, "for_f16"), (F32, "for_f32")] {
            let x = k.buffer(dtype, &[3]);
            assert_eq!((k.variant((&x,)), k.slots((&x,))[1]), (label, dtype.bytes().into()));
        }
        assert_eq!(
            k.refusal((&k.buffer(F64, &[3]),)),
            "no variant of `k` takes this call\n  \
             for_f16  needs T to be f16 (T is f64)\n  \
             for_f32  needs T to be f32 (T is f64)"
        );
    });
}

#[test]
fn a_type_selector_takes_a_type_or_its_name() {
    let keys = "types = { Sum = ['f16', 'f32'] }
        params = ['y: out Sum[1]?', 'Sum: type = f32']
        args = ['y', 'sizeof(Sum)']";
    probe("u64 u32", keys, |k| {
        assert_eq!(k.slots(()), [0, 4]);
        assert_eq!(k.slots((Arg::None, F16)), [0, 2]);
        assert_eq!(k.slots((Arg::None, "f32")), [0, 4]);
        assert_eq!(k.problem("Sum", (Arg::None, F64)), "is the type f64, but must be f16 or f32");
        assert_eq!(k.problem("Sum", (Arg::None, 2)), "is the scalar i32:2, but must be f16 or f32");
        assert_eq!(
            k.problem("y", (&k.buffer(F16, &[1]),)),
            "is f16[1], but the signature says Sum[1]?, where Sum is f32 in this call"
        );
    });
}

const BLOCKS: &str = "types = { q4 = { bytes = 18 } }
    params = ['x: in f32[k]', 'w: in q4[m, k / 32]']
    require = 'k % 32 == 0'
    args = ['w', 'm', 'numel(w)', 'rank(w)', 'dim(w, -1)', 'sizeof(q4)']";

#[test]
fn opaque_blocks_come_as_rows_of_bytes_or_with_an_axis_of_their_own() {
    probe("u64 u32 u32 u32 u32 u32", BLOCKS, |k| {
        for (dtype, shape) in [(U8, &[3, 36][..]), (I8, &[3, 36]), (U8, &[3, 2, 18])] {
            let w = k.buffer(dtype, shape);
            assert_eq!(k.slots((&k.floats(&[64]), &w)), [address(&w), 3, 6, 2, 2, 18]);
        }
        for shape in [&[3, 18][..], &[3, 1, 18]] {
            assert_eq!(k.slots((&k.floats(&[32]), &k.buffer(U8, shape)))[1..], [3, 3, 2, 1, 18]);
        }
    });
}

#[test]
fn bytes_that_are_not_the_blocks_are_refused() {
    probe("u64 u32 u32 u32 u32 u32", BLOCKS, |k| {
        let x = k.floats(&[64]);
        let problem = |dtype, shape: &[usize]| k.problem("w", (&x, &k.buffer(dtype, shape)));
        assert_eq!(
            problem(U8, &[3, 35]),
            "is u8[3, 35], but its last axis must hold whole q4 blocks of 18 bytes, with no gaps"
        );
        assert_eq!(
            problem(U8, &[3, 54]),
            "is u8[3, 54], but the signature says q4[m, k / 32], where k / 32 is 2 and a q4 has 18 bytes"
        );
        assert_eq!(
            problem(F16, &[3, 18]),
            "is f16[3, 18], but the signature says q4[m, k / 32], which is passed as an array of u8"
        );
        assert_eq!(problem(U8, &[3, 1, 36]), "is u8[3, 1, 36], but the signature says q4[m, k / 32]");
        let memory = k.buffer(U8, &[128]);
        k.launch((&x, &view(&memory, 2, &[3, 36], &[36, 1])));
        assert_eq!(
            k.problem("w", (&x, &view(&memory, 1, &[3, 36], &[36, 1]))),
            "is not aligned to 2 bytes, as q4 blocks must be"
        );
        assert_eq!(
            k.refusal((&k.floats(&[40]), &k.buffer(U8, &[3, 36]))),
            "`k` requires `k % 32 == 0` (k is 40)"
        );
    });
}

#[test]
fn strides_of_opaque_blocks_count_blocks() {
    let keys = "types = { odd = { bytes = 6, align = 1 } }
        params = ['w: in odd[m, n] strides[down, across]']
        args = ['m', 'n', 'down', 'across']";
    probe("u32 u32 u32 u32", keys, |k| {
        let memory = k.buffer(U8, &[256]);
        assert_eq!(k.slots((&view(&memory, 1, &[3, 12], &[30, 1]),)), [3, 2, 5, 1]);
        assert_eq!(k.slots((&view(&memory, 1, &[3, 2, 6], &[6, 24, 1]),)), [3, 2, 1, 4]);
        for strides in [[31, 1], [30, 2]] {
            assert_eq!(
                k.problem("w", (&view(&memory, 0, &[3, 12], &strides),)),
                format!(
                    "is u8[3, 12] strides{strides:?}, but its last axis must hold whole odd blocks of 6 bytes, \
                     with no gaps"
                )
            );
        }
    });
}

#[test]
fn a_selector_says_which_blocks_the_same_bytes_are() {
    let keys = "types = { q4 = { bytes = 18 }, q8 = { bytes = 36 }, Q = ['q4', 'q8', 'f16'] }
        params = ['w: in Q[n]', 'Q: type = q4']
        args = ['n', 'sizeof(Q)']";
    probe("u32 u32", keys, |k| {
        let w = k.buffer(U8, &[72]);
        assert_eq!(k.slots((&w,)), [4, 18]);
        assert_eq!(k.slots((&w, "q8")), [2, 36]);
        assert_eq!(k.slots((&w, "q4")), [4, 18]);
        assert_eq!(k.slots((&k.buffer(F16, &[72]), F16)), [72, 2]);
        assert_eq!(k.problem("Q", (&w, "q5")), "is 'q5', but must be q4, q8 or f16");
    });
}
