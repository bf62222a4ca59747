//! Buffers that may be absent, defaults, and selectors.

use kernpak::Arg;

use crate::*;

const NORM: &str = "params = ['x: in f32[n]', 'w: in f32[n]?', 'scale: f32 = 1 / sqrt(n)', \
    'twice: f32 = 2 * scale', 'mean: out f32[1]?']
    args = ['w', 'mean', 'scale', 'twice', 'present(w)', 'numel(w)']";
const NORM_SLOTS: &str = "u64 u64 f32 f32 u8 u32";

#[test]
fn an_absent_buffer_is_a_null_address_however_it_is_left_out() {
    probe(NORM_SLOTS, NORM, |k| {
        let (x, w, mean) = (k.floats(&[16]), k.floats(&[16]), k.floats(&[1]));
        let [scale, twice] = [0.25, 0.5].map(bits);
        assert_eq!(
            k.slots((&x, &w, Arg::Default, Arg::Default, &mean)),
            [address(&w), address(&mean), scale, twice, 1, 16]
        );
        assert_eq!(k.slots((&x, Some(&w))), [address(&w), 0, scale, twice, 1, 16]);
        let absent = [0, 0, scale, twice, 0, 0];
        assert_eq!(k.slots((&x, None::<&Buffer>)), absent);
        assert_eq!(k.slots((&x, Arg::Default)), absent);
        assert_eq!(k.slots((&x,)), absent);
    });
}

#[test]
fn a_default_can_be_a_power_or_infinite() {
    let keys =
        "params = ['n: i32', 'slope: f32 = pow(2, -n)', 'floor: f32 = -inf']\nargs = ['slope', 'floor']";
    probe("f32 f32", keys, |k| assert_eq!(k.slots((3,)), [0.125, f32::NEG_INFINITY].map(bits)));
}

#[test]
fn a_default_follows_the_arguments_that_it_reads() {
    probe(NORM_SLOTS, NORM, |k| {
        let x = k.floats(&[4]);
        assert_eq!(k.slots((&x,))[2..4], [0.5, 1.0].map(bits));
        assert_eq!(k.slots((&k.floats(&[64]),))[2..4], [0.125, 0.25].map(bits));
        assert_eq!(k.slots((&x, Arg::None, 3.0))[2..4], [3.0, 6.0].map(bits));
        assert_eq!(k.slots((&x, Arg::None, 4.0))[2..4], [4.0, 8.0].map(bits));
        assert_eq!(k.slots((&x, Arg::None, Arg::Default, 7.0))[2..4], [0.5, 7.0].map(bits));
    });
}

#[test]
fn only_what_is_optional_can_be_left_out() {
    probe(NORM_SLOTS, NORM, |k| {
        let x = k.floats(&[4]);
        let takes = "`k` takes 1 to 5 arguments (x: in f32[n], w: in f32[n]?, scale: f32 = 1 / sqrt(n), \
            twice: f32 = 2 * scale, mean: out f32[1]?)";
        assert_eq!(k.refusal(()), format!("{takes}, but was given 0"));
        assert_eq!(k.refusal(&[Arg::from(&x); 6]), format!("{takes}, but was given 6"));
        assert_eq!(k.problem("x", (Arg::Default,)), "is left out, but has no default");
        assert_eq!(k.problem("x", (Arg::None,)), "is none, but the signature says f32[n]");
        assert_eq!(k.problem("scale", (&x, &x, Arg::None)), "is none, but the signature says f32");
        assert_eq!(
            k.problem("w", (&x, &k.floats(&[5]))),
            "is f32[5], but the signature says f32[n]?, where n is 4"
        );
    });
}

#[test]
fn a_symbol_of_optional_buffers_is_zero_without_them() {
    probe("u64 u64 u32", "params = ['a: in f32[n]?', 'b: in f32[n]?']\nargs = ['a', 'b', 'n']", |k| {
        let (three, four) = (k.floats(&[3]), k.floats(&[4]));
        assert_eq!(k.slots((&three,))[2], 3);
        assert_eq!(k.slots((Arg::None, &four))[2], 4);
        assert_eq!(k.slots(())[2], 0);
        assert_eq!(
            k.problem("a", (&three, &four)),
            "is f32[3], but the signature says f32[n]?, where n is 4"
        );
    });
}

#[test]
fn a_variant_never_drops_a_buffer_unless_its_guards_look_at_it() {
    let keys = "params = ['w: in f32[n]?']
        variant = [
          { label = 'without', args = [0] },
          { label = 'ignoring', when = 'present(w) && n == 1', args = [1] },
          { label = 'with', when = 'n < 3', args = ['w'] },
        ]";
    probe("u64", keys, |k| {
        assert_eq!(k.variant(()), "without");
        assert_eq!(k.variant((&k.floats(&[1]),)), "ignoring");
        assert_eq!(k.variant((&k.floats(&[2]),)), "with");
        assert_eq!(
            k.refusal((&k.floats(&[3]),)),
            "no variant of `k` takes this call\n  \
             without   needs `!present(w)` (argument `w` is f32[3])\n  \
             ignoring  needs `n == 1` (n is 3)\n  \
             with      needs `n < 3` (n is 3)"
        );
    });
}

const SELECTORS: &str = r#"params = ["TILE: const i32", "causal: const bool = false", "act: 'none' | 'relu' | 'gelu' = 'none'"]
    variant = [
      { label = "relu", when = "act == 'relu' && !causal", args = ["TILE"] },
      { label = "tile_{TILE}", matrix = { TILE = [16, 32] }, args = ["{TILE} + (causal ? 100 : 0) + (act == 'gelu' ? 1000 : 0)"] },
    ]"#;

#[test]
fn selectors_pick_variants_and_reach_expressions() {
    probe("u32", SELECTORS, |k| {
        assert_eq!((k.variant((16,)), k.slots((16,))), ("tile_16", vec![16]));
        assert_eq!((k.variant((7, false, "relu")), k.slots((7, false, "relu"))), ("relu", vec![7]));
        assert_eq!(k.slots((32, true, "relu")), [132]);
        assert_eq!(k.slots((32, true, "gelu")), [1132]);
        assert_eq!(k.slots((32, Arg::Default, "gelu")), [1032]);
    });
}

#[test]
fn a_selector_that_nothing_takes_is_named() {
    probe("u32", SELECTORS, |k| {
        assert_eq!(
            k.problem("act", (16, false, "rellu")),
            "is 'rellu', but the signature says 'none' | 'relu' | 'gelu'; did you mean `relu`?"
        );
        assert_eq!(k.problem("TILE", ("16",)), "is '16', but the signature says const i32");
        assert_eq!(
            k.refusal((8,)),
            "no variant of `k` takes this call\n  \
             relu     needs `act == 'relu'` (argument `act` is 'none' by default)\n  \
             tile_16  needs `TILE == 16` (argument `TILE` is 8)\n  \
             tile_32  needs `TILE == 32` (argument `TILE` is 8)"
        );
    });
}
