//! A stream reuses what it prepared for earlier calls. That must never show in what is launched.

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
