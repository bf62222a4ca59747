//! A stream reuses what it prepared for earlier calls. That must never show in what is launched.

use fastrand::Rng;
use kernpak::{Arg, KernelOptions, Scalar};

use crate::*;

const DECLARATION: &str = "k(.param .u64 x, .param .u32 count, .param .f32 a, .param .u8 flag, .param .align 4 .b8 s[12], \
    .param .b16 h, .param .u64 y, .param .u64 wide)";

const KERNEL: &str = "params = ['x: in f32[m, n] strides[ld, 1]', 'y: out f32[n]', 'a: f32', 'k: i32', 'flag: bool', \
    's: struct[12]', 'h: f16', 'wide: u64']
    block = 32
    variant = [
      { label = 'a', when = 'aligned(x, 16) && k % 4 == 0', grid = 'm', args = ['x', 'k', 'a', 'flag', 's', 'h', 'y', 'wide'] },
      { label = 'b', when = 'a > 1.5 && flag', grid = ['n', 'ld'], args = ['x', 'n', 'a', 'k', 's', 'h', 'y', 'wide'] },
      { label = 'c', when = 'k % 2 == 0', threads = 'm * n', args = ['y', 'k', 'a', 'k', 's', 'h', 'y', 'wide'] },
    ]";

#[test]
fn a_much_used_kernel_launches_and_refuses_exactly_as_a_fresh_one_does() {
    on_sm_90(|fake, device, stream| {
        let module = load(device, &ptx_package("8.0", "sm_80", DECLARATION, KERNEL));
        let kernel = module.kernel("k").unwrap();
        let memory = floats(device, 4096);
        let matrix = |start: usize, shape: [usize; 2], strides| {
            memory.slice(start..).unwrap().with_strides(&shape, strides).unwrap()
        };
        let xs = [
            matrix(0, [2, 8], &[8, 1]),
            matrix(64, [2, 8], &[8, 1]),
            matrix(1, [2, 8], &[8, 1]),
            matrix(1, [2, 8], &[9, 1]),
        ];
        let ys =
            [floats(device, 8), floats(device, 8), floats(device, 9), device.upload(&[0_i32; 8]).unwrap()];
        let choices: [&[Arg<'_>]; 8] = [
            &xs.each_ref().map(Arg::from),
            &ys.each_ref().map(Arg::from),
            &[1.0_f32.into(), 2.0_f32.into(), 2_i32.into(), f32::INFINITY.into(), 1e300.into()],
            &[4.into(), 8.into(), (-4).into(), 6.into(), 7.into(), (1_i64 << 32).into()],
            &[true.into(), false.into()],
            &[(&[1; 12]).into(), (&[2; 12]).into(), (&[3; 12]).into(), (&[4; 8]).into()],
            &[0.5.into(), Scalar::from(3).into()],
            &[u64::MAX.into(), 5_u64.into(), (&ys[0]).into()],
        ];
        let outcome = |kernel: &Kernel, args: &[Arg<'_>]| {
            let result = kernel.launch(stream, args).map_err(|error| error.to_string());
            (result, fake.take_launches().pop().map(|launch| Launch { stream: 0, ..launch }))
        };
        let (mut args, mut seed, mut launched) = (choices.map(|options| options[0]), 1_u64, 0);
        for _ in 0..1000 {
            // One argument changes at a time, which is when a stale form is likeliest to be taken.
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let (param, pick) = ((seed >> 33) as usize % 8, (seed >> 45) as usize);
            let before = std::mem::replace(&mut args[param], choices[param][pick % choices[param].len()]);
            // SAFETY: the options change nothing. They only give a kernel that no stream has seen.
            let fresh = unsafe { module.kernel_with("k", &KernelOptions::new()) }.unwrap();
            let found = outcome(&kernel, &args);
            let expected = outcome(&fresh, &args);
            assert_eq!(found, expected, "{args:?}");
            match expected.0 {
                Ok(()) => launched += 1,
                Err(_) => args[param] = before,
            }
        }
        assert!((500..950).contains(&launched), "{launched}");
    });
}

/// Reads each kind of argument in each way: as it is, in part, in a guard, and through a default.
pub const EVERYTHING: &str = r#"
    types = { T = ["f16", "f32"], q2 = { bytes = 6 }, q4 = { bytes = 12 }, Q = ["q2", "q4"] }
    params = [
      "x: in T[..., cols] strides[..., 1]", "y: out T[..., cols] strides[..., 1]", "w: in T[cols]?",
      "b: in T[..., cols]? broadcast", "q: in Q[blocks]?", "sums: out u8[count]?", "alpha: T = 1", "k: i32 = cols",
      "scale: f32 = 1.0 / (k + 1)", "seed: i64 = 7", "tag: u8 = 0", "causal: const bool = false",
      "act: 'none' | 'relu' | 'gelu' = 'none'", "Q: type = q2",
    ]
    let = { rows = "numel(x) / cols", tile = 2 }
    require = "k != 5"
    in_place = { y = "x" }
    may_overlap = { sums = "q" }
    grid = "cdiv(rows, tile)"

    [[kernel.k.variant]]
    label = "bare"
    when = "aligned(x, 16) && act == 'relu'"
    spec_over = { cols = [4, 8], causal = [false, true] }
    args = ["x", "y", { struct = ["seed: i64", "scale: f32", "tag: u8", "flag: bool = causal", "q: void*", "sums: u8*", { struct = ["k: i32"], align = 32 }] }]

    [[kernel.k.variant]]
    label = "typed_{T}"
    matrix = { T = ["f16", "f32"] }
    when = "seed % 4 != 1 && aligned(y, 8) && 12 / (k - 2) != 0"
    let = { tile = "causal ? 1 : 3" }
    args = ["y", "seed", { struct = [
      "x: void*", "w: void*", "b: void*", "q: void*", "sums: void*", "again: void* = y",
      "step: u8[2] = strides(b, 2)", "blocks: u8", "tag: u8", { struct = ["alpha: {T}"], align = 4 }, "k: i32", "scale: f32",
    ] }]

    [[kernel.k.variant]]
    label = "general"
    when = "act != 'gelu' || present(w)"
    args = ["w", "b", { struct = [
      "x: void*", "y: void*", "q: void*", "sums: void*", "shape: u8[3] = shape(x, 3)", "step: u8[3] = strides(y, 3)",
      "block: u8 = sizeof(Q)", "relu: bool = act == 'relu'", "wide: f64 = f64(alpha)", "seed: i64", "k: i16", "scale: f32",
    ] }]
"#;

/// The choices for `x`, `y`, `w` and `b`, for one type and shape. Some overlap.
fn views(memory: &Buffer, dtype: DType, shape: &[usize]) -> [Vec<Buffer>; 4] {
    let typed = memory.reinterpret(dtype, &[memory.len() / dtype.bytes() as usize]).unwrap();
    let (rank, cols) = (shape.len(), shape[shape.len() - 1]);
    let rows = |start, step| view(&typed, start, shape, &[3 * step, step, 1][3 - rank..]);
    let row = |start| view(&typed, start, &[cols], &[1]);
    [
        vec![rows(0, cols), rows(0, 2 * cols), rows(64, cols), rows(129, cols)],
        vec![
            rows(0, cols),
            rows(cols, 2 * cols),
            rows(256, cols),
            rows(320, cols),
            rows(321, cols),
            rows(256, 1),
        ],
        vec![row(400), row(417), row(256)],
        vec![row(432), view(&typed, 440, &[], &[]), view(&typed, 440, &[1], &[1]), rows(400, cols), row(320)],
    ]
}

#[test]
fn a_long_lived_stream_launches_and_refuses_exactly_as_a_fresh_one_does() {
    probe("u64 u64 b8[64]", EVERYTHING, |k| {
        let memory = k.buffer(DType::U8, &[4096]);
        let forms: [(_, &[usize]); _] =
            [(DType::F32, &[2, 4]), (DType::F16, &[2, 4]), (DType::F32, &[2, 3, 8]), (DType::F16, &[6])];
        let views = forms.map(|(dtype, shape)| views(&memory, dtype, shape));
        let bytes = [(3000, 24), (3024, 24), (3002, 24), (3001, 24), (3000, 18), (1024, 24), (3100, 0)]
            .map(|(start, count)| view(&memory, start, &[count], &[1]));
        let scalars: [&[Arg<'_>]; 8] = [
            &[0.5.into(), 0.1.into(), 3.into(), 1e6.into(), f32::NAN.into()],
            &[4.into(), 8.into(), 2.into(), 5.into(), (-1).into(), 40_000.into(), true.into()],
            &[0.5.into(), (-0.0).into(), 2.into(), 1e300.into(), f32::INFINITY.into()],
            &[0.into(), 1.into(), 5.into(), (-3).into(), i64::MAX.into(), u64::MAX.into()],
            &[1.into(), 255.into(), 256.into(), true.into()],
            &[true.into(), false.into(), 1.into()],
            &["none".into(), "relu".into(), "relu".into(), "gelu".into(), "tanh".into()],
            &["q2".into(), "q4".into(), DType::F32.into()],
        ];
        let pick = |form: usize, param: usize, rng: &mut Rng| match (param, rng.u8(..4)) {
            (2..6, 0) => Arg::None,
            (2.., 1) => Arg::Default,
            (0..4, _) => rng.choice(&views[form][param]).unwrap().into(),
            (4..6, _) => rng.choice(&bytes).unwrap().into(),
            _ => *rng.choice(scalars[param - 6]).unwrap(),
        };
        let finish = |result: kernpak::Result<()>| {
            k.fake.complete();
            result.map(|()| Launch { stream: 0, ..only_launch(k.fake) }).map_err(|error| error.to_string())
        };
        let mut rng = Rng::with_seed(1);
        let mut calls: Vec<_> = (0..views.len())
            .map(|form| vec![Arg::from(&views[form][0][0]), Arg::from(&views[form][1][2])])
            .collect();
        let (mut form, mut history) = (0, Vec::new());
        for _ in 0..6000 {
            if rng.u8(..12) == 0 {
                form = rng.usize(..calls.len());
            }
            let mut args = calls[form].clone();
            match rng.u8(..40) {
                0 => args.truncate(rng.usize(2..=14)),
                1..4 => {}
                choice => {
                    let (param, source) =
                        (rng.usize(..14), if choice == 4 { rng.usize(..calls.len()) } else { form });
                    args.resize(args.len().max(param + 1), Arg::Default);
                    args[param] = pick(source, param, &mut rng);
                }
            }
            let found = finish(k.kernel.launch(k.stream, &args));
            if found.is_ok() {
                calls[form].clone_from(&args);
            }
            history.push((args, found));
        }
        // More forms come back than a stream has room for, and in another order.
        rng.shuffle(&mut history);
        for (args, found) in &history {
            assert_eq!(*found, finish(k.kernel.launch(k.stream, args)), "{args:?}");
        }
        // A new stream may inherit a dropped one's forms. Shared memory of a new size matches none.
        let (fresh, mut seen) = (k.stream.device().stream().unwrap(), String::new());
        for (bytes, (args, found)) in (1..).zip(history) {
            // SAFETY: the fake runs no code.
            let result = unsafe { k.kernel.launch_unchecked(&fresh, &Geometry::new().shared(bytes), &args) };
            let expected = finish(result);
            assert!(expected.iter().all(|launch| launch.shared_bytes == bytes));
            assert_eq!(found, expected.map(|launch| Launch { shared_bytes: 0, ..launch }), "{args:?}");
            seen += &found.map_or_else(|error| error, |_| format!("ran {}", k.variant(&args)));
        }
        let kinds = [
            "ran bare",
            "ran typed_f16",
            "ran typed_f32",
            "ran general",
            "does not allow",
            "the same view",
            "whose elements overlap",
            "not aligned",
            "requires",
            "divides by zero",
            "its slot's",
            "no variant",
        ];
        assert_eq!(kinds.iter().find(|kind| seen.matches(**kind).count() < 5), None);
    });
}
