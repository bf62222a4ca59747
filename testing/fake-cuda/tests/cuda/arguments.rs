//! What reaches a kernel's slots, and which arguments never reach the driver.

use kernpak::Arg;

use crate::*;

const SCALARS: &str = "params = ['h: f16', 'b: bf16', 'f: f32', 'd: f64', 'u: u8', 'i: i32']
    grid = 1
    block = 1";
const ADD: &str = "params = ['x: in f32[n]', 'y: in f32[n]', 'out: out f32[n]']
    grid = 'cdiv(n, 256)'
    variant = [
      { file = '../samples/triton/add_length_one/cache', when = 'n == 1' },
      { file = '../samples/triton/add_multiple_of_16/cache' },
      { file = '../samples/triton/add_any_length/cache' },
    ]";

#[test]
fn a_launch_carries_its_geometry_and_each_parameter() {
    on_sm_90(|fake, device, stream| {
        let (x, y) = (floats(device, 1000), floats(device, 1000));
        kernel(device, SAXPY).launch(stream, (2.5_f32, &x, &y)).unwrap();
        let params = vec![
            2.5_f32.to_le_bytes().into(),
            address(&x).to_le_bytes().into(),
            address(&y).to_le_bytes().into(),
            1000_i32.to_le_bytes().into(),
        ];
        let expected = Launch {
            kernel: "saxpy".into(),
            image: "sm_90 cubin".into(),
            stream: handle_of(stream),
            grid: [4, 1, 1],
            block: [256, 1, 1],
            params,
            ..Launch::default()
        };
        assert_eq!(only_launch(fake), expected);
    });
}

#[test]
fn scalars_get_the_bits_of_the_signatures_type() {
    on_sm_90(|fake, device, stream| {
        let scalars = declared(device, "scalars", SCALARS);
        scalars.launch(stream, (0.125_f64, 0.125_f32, 0.125_f64, 0.125_f32, 255_i64, -2_i8)).unwrap();
        assert_eq!(
            words(&only_launch(fake)),
            [(2, 0x3000), (2, 0x3e00), (4, 0x3e00_0000), (8, 0x3fc0 << 48), (1, 0xff), (4, 0xffff_fffe)]
        );
        scalars.launch(stream, (-2, -2, -2, -2, true, 7_u64)).unwrap();
        assert_eq!(
            words(&only_launch(fake)),
            [(2, 0xc000), (2, 0xc000), (4, 0xc000_0000), (8, 0xc000 << 48), (1, 1), (4, 7)]
        );
    });
}

#[test]
fn a_scalar_that_does_not_fit_is_refused() {
    on_sm_90(|fake, device, stream| {
        let scalars = declared(device, "scalars", SCALARS);
        assert_eq!(
            message(scalars.launch(stream, (0, 0, 0, 0, 256, 0))),
            "argument `u` of `k` is 256, which does not fit u8"
        );
        assert_eq!(
            message(scalars.launch(stream, (0, 0, 0, 0, 0, 1.5))),
            "argument `i` of `k` is the float 1.5, but the signature says i32"
        );
        assert_eq!(
            message(scalars.launch(stream, (70_000, 0, 0, 0, 0, 0))),
            "argument `h` of `k` is 70000, which does not fit f16"
        );
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn wrong_arguments_make_no_driver_call() {
    on_sm_90(|fake, device, stream| {
        let (saxpy, x, short) = (kernel(device, SAXPY), floats(device, 8), floats(device, 7));
        let (doubles, matrix) = (device.empty(DType::F64, &[8]).unwrap(), x.reshape(&[2, 4]).unwrap());
        fake.take_calls();
        let refusal = |args: &[Arg<'_>]| message(saxpy.launch(stream, args));
        let (a, x) = (Arg::from(1.0), Arg::from(&x));
        assert_eq!(
            refusal(&[a, x]),
            "`k` takes 3 arguments (a: f32, x: in f32[n], y: inout f32[n]), but was given 2"
        );
        assert_eq!(refusal(&[x, a, x]), "argument `a` of `k` is f32[8], but the signature says f32");
        for (wrong, found) in [(&doubles, "f64[8]"), (&matrix, "f32[2, 4]")] {
            assert_eq!(
                refusal(&[a, wrong.into(), x]),
                format!("argument `x` of `k` is {found}, but the signature says f32[n]")
            );
        }
        assert_eq!(
            refusal(&[a, x, (&short).into()]),
            "argument `y` of `k` is f32[7], but the signature says f32[n], where n is 8"
        );
        assert_eq!(refusal(&[a, Arg::None, x]), "argument `x` of `k` is none, but the signature says f32[n]");
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn a_view_that_is_not_dense_needs_a_signature_with_strides() {
    on_sm_90(|fake, device, stream| {
        let matrix = device.empty(DType::F32, &[4, 8]).unwrap();
        let (columns, transposed) = (matrix.narrow(1, 2..5).unwrap(), matrix.transpose(0, 1).unwrap());
        let keys = |ty| format!("params = ['x: in {ty}']\nargs = ['x', 'ld']\ngrid = 1\nblock = 1");
        let dense = declared(device, "pair", &keys("f32[m, ld]"));
        let strided = declared(device, "pair", &keys("f32[m, n] strides[ld, 1]"));
        fake.take_calls();
        for (view, found) in [(&columns, "f32[4, 3] strides[8, 1]"), (&transposed, "f32[8, 4] strides[1, 8]")]
        {
            assert_eq!(
                message(dense.launch(stream, (view,))),
                format!(
                    "argument `x` of `k` is {found}, a view that is not dense, but the signature takes no strides"
                )
            );
        }
        assert_eq!(
            message(strided.launch(stream, (&transposed,))),
            "argument `x` of `k` is f32[8, 4] strides[1, 8], but the signature says f32[m, n] strides[ld, 1]"
        );
        assert_eq!(all_calls(fake), "");
        strided.launch(stream, (&columns,)).unwrap();
        assert_eq!(words(&only_launch(fake)), [(8, address(&matrix) + 8), (8, 8)]);
    });
}

#[test]
fn a_misaligned_view_gets_the_general_variant_or_the_guard_is_named() {
    on_sm_90(|fake, device, stream| {
        let keys = "file = 'tests/ptx/kernels.ptx'
            params = ['x: in f32[n]']
            grid = 1
            block = 1
            variant = [{ entry = 'one', when = 'aligned(x, 16)' }, { entry = 'pair', args = ['x', 'n'] }]";
        let (module, x) = (load(device, &package(keys)), floats(device, 8));
        for (skipped, entry) in [(0, "one"), (1, "pair"), (4, "one")] {
            module.kernel("k").unwrap().launch(stream, (&x.slice(skipped..).unwrap(),)).unwrap();
            let launch = only_launch(fake);
            assert_eq!((&*launch.kernel, words(&launch)[0].1), (entry, address(&x) + 4 * skipped as u64));
        }
        let only_aligned = kernel(device, &format!("{READ}\nwhen = 'aligned(x, 16)'"));
        fake.take_calls();
        assert_eq!(
            message(only_aligned.launch(stream, (&x.slice(1..).unwrap(),))),
            "no variant of `k` takes this call\n  \
             kernels  needs `aligned(x, 16)` (argument `x` is f32[7], aligned to 4 bytes)"
        );
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn each_triton_build_gets_the_slots_that_it_has() {
    on_sm_90(|fake, device, stream| {
        let add = kernel(device, ADD);
        for (count, label) in [(1, "add_length_one"), (1024, "add_multiple_of_16"), (1001, "add_any_length")]
        {
            let [x, y, out] = &[(); 3].map(|()| floats(device, count));
            assert_eq!(add.variant_for(stream, &Geometry::new(), (x, y, out)).unwrap(), label);
            add.launch(stream, (x, y, out)).unwrap();
            let mut expected = [x, y, out].map(|buffer| (8, address(buffer))).to_vec();
            expected.extend((count != 1).then_some((4, count as u64)));
            expected.extend([(8, 0), (8, 0)]);
            let launch = only_launch(fake);
            assert_eq!(words(&launch), expected);
            assert_eq!((launch.grid, launch.block), ([count.div_ceil(256) as u32, 1, 1], [128, 1, 1]));
        }
    });
}

#[test]
fn launches_in_flight_have_their_own_hidden_scratch() {
    on_sm_90(|fake, device, stream| {
        let keys = "file = '../samples/triton/tma_scratch/cache'
            params = ['x: in f32[M, N]', 'out: out f32[M, N]', 's: f32']
            grid = ['M / 32', 'N / 32']";
        let (tile_scale, other) = (kernel(device, keys), device.stream().unwrap());
        let [x, out] = &[(); 2].map(|()| device.empty(DType::F32, &[64, 96]).unwrap());
        let [first, second, elsewhere] = [stream, stream, &other].map(|stream| {
            tile_scale.launch(stream, (x, out, 1.5)).unwrap();
            let launch = only_launch(fake);
            assert_eq!((launch.grid, launch.shared_bytes), ([2, 3, 1], 4104));
            let mut words = words(&launch);
            let (_, scratch) = words.remove(5);
            assert_eq!(
                words,
                [(8, address(x)), (8, address(out)), (4, 64), (4, 96), (4, 0x3fc0_0000), (8, 0)]
            );
            scratch
        });
        assert_eq!((first % 128, second - first), (0, 6 * 256));
        assert!(elsewhere.abs_diff(first) >= 1 << 20);
    });
}

#[test]
fn zeroed_scratch_is_cleared_before_each_launch() {
    on_sm_90(|fake, device, stream| {
        let keys =
            "params = []\nargs = [{ scratch = 100 }, { scratch = 12, zeroed = true }]\ngrid = 1\nblock = 1";
        let counter = declared(device, "pair", keys);
        counter.launch(stream, ()).unwrap();
        let start = words(&only_launch(fake))[0].1;
        fake.take_calls();
        counter.launch(stream, ()).unwrap();
        assert_eq!(words(&only_launch(fake)), [(8, start + 512), (8, start + 768)]);
        assert_eq!(calls(fake), "cuMemsetD8Async cuLaunchKernelEx");
        counter.launch(stream, ()).unwrap();
        assert_eq!(calls_of(fake, "cuMemsetD8Async"), [[start + 1280, 0, 12, handle_of(stream)]]);
    });
}

#[test]
fn a_struct_is_as_wide_as_the_cubin_says() {
    on_sm_90(|fake, device, stream| {
        let keys = "file = '../samples/nvcc/kernels.sm_90.cubin'
            entry = 'affine<float>'
            params = ['x: inout f32[n]', 'f: struct[24]']
            args = ['x', 'f', 'n']
            threads = 'n'
            block = 64";
        let (affine, x) = (kernel(device, keys), floats(device, 5));
        let bytes: [u8; 24] = std::array::from_fn(|index| index as u8 + 1);
        affine.launch(stream, (&x, &bytes)).unwrap();
        assert_eq!(only_launch(fake).params, [&address(&x).to_le_bytes()[..], &bytes, &5_i64.to_le_bytes()]);
        assert_eq!(
            message(affine.launch(stream, (&x, &bytes[..17]))),
            "argument `f` of `k` is a struct of 17 bytes, but the signature says struct[24]"
        );
    });
}

#[test]
fn a_struct_can_fill_the_drivers_limit() {
    let of_size = |bytes| {
        ptx_package("8.1", "sm_75", &format!("big(.param .align 4 .b8 s[{bytes}])"), "grid = 1\nblock = 1")
    };
    on_device(Config::new((12, 1), &[80]), |fake, device, stream| {
        let bytes: Vec<u8> = (0..32_764_u32).map(|index| (index % 251) as u8).collect();
        load(device, &of_size(32_764)).kernel("k").unwrap().launch(stream, (&bytes[..],)).unwrap();
        assert_eq!(only_launch(fake).params, [bytes]);
        assert_eq!(
            message(load(device, &of_size(32_768)).kernel("k")),
            "no variant of `k` runs on Fake GPU (sm_80) with a CUDA 12.1 driver\n  \
             only  sm_75 ptx  needs 32768 bytes of parameters; the device has 32764"
        );
    });
}

#[test]
fn a_buffer_on_another_device_names_both() {
    on_device(Config::new((13, 0), &[90, 90]), |fake, device, stream| {
        let (here, there) = (floats(device, 4), floats(&open(fake, 1), 4));
        fake.take_calls();
        let places = format!("is on cuda:1 (Fake GPU), but the stream is on {GPU}");
        assert_eq!(
            message(kernel(device, SAXPY).launch(stream, (1.0, &here, &there))),
            format!("argument `y` of `k` {places}")
        );
        assert_eq!(message(stream.copy(&there, &here)), format!("the buffer {places}"));
        assert_eq!(all_calls(fake), "");
    });
}
