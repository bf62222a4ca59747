//! The limits on a launch.

use crate::*;

const SIZED: &str = "params = ['gx: i64', 'gy: i64', 'bx: i64', 'bz: i64']
    args = []
    grid = ['gx', 'gy']
    block = ['bx', 1, 'bz']";
const SHARED: &str = "params = ['bytes: i32']\nargs = []\nshared = 'bytes'\ngrid = 1\nblock = 1";

#[test]
fn shared_memory_is_opted_in_to_once_counting_static_and_dynamic() {
    on_device(Config::new((13, 0), &[86]), |fake, device, stream| {
        let staged = declared(device, "staged", SHARED);
        let opt_ins = |bytes: u32| {
            staged.launch(stream, (bytes,)).unwrap();
            assert_eq!(only_launch(fake).shared_bytes, bytes);
            calls_of(fake, "cuFuncSetAttribute").iter().map(|args| (args[1], args[2])).collect::<Vec<_>>()
        };
        assert_eq!(opt_ins(32_768), []);
        assert_eq!(opt_ins(32_769), [(8, 101_376 - 16_384)]);
        assert_eq!(opt_ins(101_376 - 16_384), []);
        assert_eq!(
            message(staged.launch(stream, (101_377 - 16_384,))),
            "no variant of `k` takes this call\n  kernels  needs 101377 bytes of shared memory; the device has 101376"
        );
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn kernels_that_share_a_function_do_not_lower_each_others_shared_memory() {
    on_sm_90(|fake, device, stream| {
        let module =
            load(device, &package(&format!("file = 'tests/ptx/kernels.ptx'\nentry = 'staged'\n{SHARED}")));
        let [first, second] = &[(); 2].map(|()| module.variant("k", "kernels").unwrap());
        second.preload().unwrap();
        for (kernel, bytes) in [(first, 200_000), (second, 50_000), (first, 200_000)] {
            kernel.launch(stream, (bytes,)).unwrap();
            assert_eq!(only_launch(fake).shared_bytes, bytes);
        }
    });
}

#[test]
fn a_triton_kernel_gets_its_large_shared_memory() {
    on_sm_90(|fake, device, stream| {
        let keys = "file = '../samples/triton/matmul_large_shared/cache'
            params = ['a: in f16[M, K]', 'b: in f16[K, N]', 'c: out f16[M, N]']
            grid = ['cdiv(M, 128)', 'cdiv(N, 128)']";
        let [a, b, c] =
            &[[256, 64], [64, 128], [256, 128]].map(|shape| device.empty(DType::F16, &shape).unwrap());
        kernel(device, keys).launch(stream, (a, b, c)).unwrap();
        let launch = only_launch(fake);
        assert_eq!((launch.grid, launch.block, launch.shared_bytes), ([2, 1, 1], [256, 1, 1], 98_304));
        assert_eq!(words(&launch)[3..], [(4, 256), (4, 128), (4, 64), (8, 0), (8, 0)]);
    });
}

#[test]
fn a_size_beyond_a_limit_names_the_axis_the_value_and_the_limit() {
    on_sm_90(|fake, device, stream| {
        let sized = declared(device, "nothing", SIZED);
        sized.launch(stream, (i32::MAX, 65_535, 16, 64)).unwrap();
        let launch = only_launch(fake);
        assert_eq!((launch.grid, launch.block), ([i32::MAX as u32, 65_535, 1], [16, 1, 64]));
        fake.take_calls();
        for (args, reason) in [
            ((1_i64 << 31, 1, 1, 1), "the grid is 2147483648 on axis x, but the limit is 2147483647"),
            ((1, 65_536, 1, 1), "the grid is 65536 on axis y, but the limit is 65535"),
            ((-1, 1, 1, 1), "the grid is -1 on axis x, but the least is 0"),
            ((1, 1, 1025, 1), "the block is 1025 on axis x, but the limit is 1024"),
            ((1, 1, 1, 65), "the block is 65 on axis z, but the limit is 64"),
            ((1, 1, 0, 1), "the block is 0 on axis x, but the least is 1"),
            ((1, 1, 64, 32), "the block has 2048 threads, but the limit is 1024"),
        ] {
            assert_eq!(
                message(sized.launch(stream, args)),
                format!("no variant of `k` takes this call\n  kernels  {reason}")
            );
        }
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn an_empty_grid_launches_nothing() {
    on_sm_90(|fake, device, stream| {
        let (sized, saxpy, empty) =
            (declared(device, "nothing", SIZED), kernel(device, SAXPY), floats(device, 0));
        sized.preload().and(saxpy.preload()).unwrap();
        fake.take_calls();
        sized.launch(stream, (7, 0, 1, 1)).unwrap();
        saxpy.launch(stream, (1.0, &empty, &empty)).unwrap();
        stream.fill(&empty, 1).unwrap();
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn a_bare_cubin_takes_the_callers_geometry_within_its_launch_bounds() {
    on_sm_90(|fake, device, stream| {
        let bare = kernpak_build::open("../samples/nvcc/kernels.sm_90.cubin").unwrap();
        let (saxpy, x) = (load(device, &bare).kernel("saxpy").unwrap(), floats(device, 4));
        let launch = |threads| {
            let geometry = Geometry::new().grid([3, 2]).block([threads]).shared(64);
            // SAFETY: the fake runs no code.
            unsafe { saxpy.launch_unchecked(stream, &geometry, (2.0_f32, &x, kernpak::Arg::None, 4_i32)) }
        };
        launch(256).unwrap();
        let found = only_launch(fake);
        assert_eq!((found.grid, found.block, found.shared_bytes), ([3, 2, 1], [256, 1, 1], 64));
        assert_eq!(words(&found), [(4, 0x4000_0000), (8, address(&x)), (8, 0), (4, 4)]);
        assert_eq!(
            message(launch(257)),
            "no variant of `saxpy` takes this call\n  kernels.sm_90.cubin  the block has 257 threads, but the limit is 256"
        );
    });
}
