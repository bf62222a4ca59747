//! Which image a device gets, and what happens when the driver disagrees.

use crate::*;

const BLUR: &str = "entry = 'blur'\nparams = []\nargs = ['null', 'null', 0]\ngrid = 1\nblock = 1";
const SOFTMAX: &str = "params = []\nargs = ['null', 'null', 0, 0]\ngrid = 1";
const ONE_THREAD: &str = "grid = 1\nblock = 1";
const BUILD: &str = "cuModuleLoadDataEx cuModuleGetFunction cuFuncGetAttribute cuFuncGetAttribute cuFuncGetAttribute \
    cuOccupancyMaxPotentialBlockSize";

fn blur(file: &str) -> Package {
    package(&format!("file = '../samples/nvcc/{file}'\nlabel = 'kernels'\n{BLUR}"))
}

/// The image that is launched or, with no call to the driver, the reasons that none is.
fn chosen(version: (u32, u32), capability: u32, package: &Package) -> String {
    on_device(Config::new(version, &[capability]), |fake, device, stream| {
        match load(device, package).kernel("k") {
            Ok(kernel) => {
                kernel.launch(stream, ()).unwrap();
                assert_eq!(calls_of(fake, "cuModuleLoadDataEx").len(), 1);
                only_launch(fake).image
            }
            Err(error) => {
                assert_eq!(all_calls(fake), "");
                let (major, minor) = version;
                let head = format!(
                    "no variant of `k` runs on Fake GPU (sm_{capability}) with a CUDA {major}.{minor} driver\n  "
                );
                error.to_string().strip_prefix(&head).unwrap_or_else(|| panic!("{error}")).into()
            }
        }
    })
}

#[test]
fn a_fatbin_gives_the_closest_cubin_and_else_its_ptx() {
    let fatbin = blur("kernels.size.fatbin");
    for (capability, image) in [
        (75, "sm_75 ptx"),
        (80, "sm_80 cubin"),
        (89, "sm_80 cubin"),
        (90, "sm_90 cubin"),
        (103, "sm_100 cubin"),
        (120, "sm_75 ptx"),
    ] {
        assert_eq!(chosen((13, 0), capability, &fatbin), image, "on sm_{capability}");
    }
}

#[test]
fn a_cubin_stays_within_its_major_version_and_needs_its_toolkits_driver() {
    let cubin = blur("kernels.sm_80.cubin");
    for capability in [75, 90] {
        assert_eq!(
            chosen((13, 0), capability, &cubin),
            "kernels  sm_80 cubin  runs only on compute capability 8.0 and later 8.x"
        );
    }
    assert_eq!(
        chosen((12, 9), 80, &cubin),
        "kernels  sm_80 cubin  needs a CUDA 13.0 driver; this one is 12.9"
    );
}

#[test]
fn a_suffix_limits_where_ptx_runs() {
    for (target, capability, outcome) in [
        ("sm_90", 120, "sm_90 ptx"),
        ("sm_90", 89, "only  sm_90 ptx  needs compute capability 9.0 or later"),
        ("sm_100a", 100, "sm_100a ptx"),
        ("sm_100a", 103, "only  sm_100a ptx  runs only on compute capability 10.0"),
        ("sm_100f", 103, "sm_100f ptx"),
        ("sm_100f", 120, "only  sm_100f ptx  runs only within the family of compute capability 10.0"),
        ("sm_103f", 100, "only  sm_103f ptx  runs only within the family of compute capability 10.3"),
    ] {
        assert_eq!(chosen((12, 9), capability, &ptx_package("8.8", target, "k()", ONE_THREAD)), outcome);
    }
}

#[test]
fn the_target_comes_from_the_image_and_not_its_label() {
    // Triton's own record of this build says `sm90`.
    let softmax = package(&format!("file = '../samples/triton/softmax/cache'\nlabel = 'sm_100'\n{SOFTMAX}"));
    assert_eq!(chosen((12, 8), 90, &softmax), "sm_90a cubin");
    assert_eq!(
        chosen((13, 0), 100, &softmax),
        "sm_100  sm_90a cubin  runs only on compute capability 9.0\n  \
         sm_100  sm_90a ptx    runs only on compute capability 9.0"
    );
}

#[test]
fn ptx_that_is_newer_than_the_driver_gives_way_to_its_cubin_or_names_a_driver() {
    let keys = format!("file = '../samples/triton/softmax_triton_3.9/cache'\nlabel = 'new'\n{SOFTMAX}");
    assert_eq!(chosen((13, 0), 90, &package(&keys)), "sm_90a cubin");
    assert_eq!(
        chosen((13, 0), 90, &package(&format!("{keys}\ntargets = 'compute_90a'"))),
        "new  sm_90a ptx  is PTX 9.4, which needs a CUDA 13.4 driver; this one is 13.0"
    );
    let ptx = ptx_package("8.4", "sm_80", "k()", ONE_THREAD);
    assert_eq!(chosen((12, 4), 86, &ptx), "sm_80 ptx");
    assert_eq!(
        chosen((12, 3), 86, &ptx),
        "only  sm_80 ptx  is PTX 8.4, which needs a CUDA 12.4 driver; this one is 12.3"
    );
}

#[test]
fn a_variant_that_asks_too_much_of_the_device_is_passed_over() {
    let big = "{ label = 'big', file = 'tests/ptx/kernels.ptx', entry = 'staged', shared = 114688 }";
    let wide = "{ label = 'wide', file = 'tests/ptx/kernels.ptx', entry = 'nothing', subgroup_size = 64 }";
    let group = "{ label = 'group', file = 'tests/ptx/kernels.ptx', entry = 'nothing', cluster = 2 }";
    let plain = "{ file = '../samples/nvcc/kernels.sm_80.cubin', entry = 'reverse', args = ['null', 0] }";
    let of = |variants: &[&str]| {
        package(&format!("params = []\n{ONE_THREAD}\nvariant = [{}]", variants.join(", ")))
    };
    assert_eq!(chosen((13, 0), 80, &of(&[big, plain])), "sm_75 ptx");
    assert_eq!(chosen((13, 0), 86, &of(&[big, wide, group, plain])), "sm_80 cubin");
    assert_eq!(
        chosen((13, 0), 86, &of(&[big, wide, group])),
        "big    sm_75 ptx  needs 131072 bytes of shared memory; the device has 101376\n  \
         wide   sm_75 ptx  needs subgroups of 64; the device has 32\n  \
         group  sm_75 ptx  needs clusters, which came with compute capability 9.0"
    );
}

#[test]
fn a_refused_image_falls_to_the_next_and_is_remembered() {
    on_sm_90(|fake, device, stream| {
        fake.refuse("sm_90 cubin", "");
        let module = load(device, &blur("kernels.speed.fatbin"));
        for expected in
            [format!("cuModuleLoadDataEx cuGetErrorName cuGetErrorString {BUILD} "), String::new()]
        {
            module.kernel("k").unwrap().launch(stream, ()).unwrap();
            assert_eq!(calls(fake), expected + "cuLaunchKernelEx");
            assert_eq!(only_launch(fake).image, "sm_75 ptx");
        }
        module.variant("k", "kernels").unwrap().preload().unwrap();
        assert_eq!(calls_of(fake, "cuModuleLoadDataEx").len(), 0);
    });
}

#[test]
fn when_every_image_is_refused_the_drivers_log_is_shown() {
    on_sm_90(|fake, device, stream| {
        fake.refuse("sm_90 cubin", "");
        fake.refuse("sm_75 ptx", "ptxas fatal: no such instruction");
        let kernel = load(device, &blur("kernels.speed.fatbin")).kernel("k").unwrap();
        let reasons = "  kernels  \
            sm_90 cubin: the driver refused it with CUDA_ERROR_INVALID_IMAGE: invalid image (code 200); \
            sm_75 ptx: the driver refused it with CUDA_ERROR_INVALID_PTX: PTX did not compile (code 218)\n               \
            ptxas fatal: no such instruction";
        assert_eq!(
            message(kernel.launch(stream, ())),
            format!("no variant of `k` takes this call\n{reasons}")
        );
        fake.take_calls();
        assert_eq!(
            message(kernel.preload()),
            format!("no variant of `k` runs on Fake GPU (sm_90) with a CUDA 13.0 driver\n{reasons}")
        );
        assert_eq!(all_calls(fake), "");
    });
}

#[test]
fn running_out_of_memory_is_not_taken_for_a_refusal() {
    for call in ["cuModuleLoadDataEx", "cuModuleGetFunction"] {
        on_sm_90(|fake, device, stream| {
            let kernel = load(device, &blur("kernels.speed.fatbin")).kernel("k").unwrap();
            fake.fail(call, 1, code::OUT_OF_MEMORY);
            assert_eq!(
                message(kernel.launch(stream, ())),
                format!("{call} failed with CUDA_ERROR_OUT_OF_MEMORY: out of memory (code 2)")
            );
            kernel.launch(stream, ()).unwrap();
            assert_eq!(only_launch(fake).image, "sm_90 cubin");
        });
    }
}

#[test]
fn code_with_too_many_registers_for_its_block_falls_to_the_next_variant() {
    on_sm_90(|fake, device, stream| {
        fake.limit_threads("nothing", 512);
        let keys = "file = 'tests/ptx/kernels.ptx'
            entry = 'nothing'
            grid = 1
            variant = [{ label = 'large', block = 1024 }, { label = 'small', block = 512 }]";
        let module = load(device, &package(keys));
        module.kernel("k").unwrap().launch(stream, ()).unwrap();
        assert_eq!(only_launch(fake).block, [512, 1, 1]);
        assert_eq!(
            message(module.variant("k", "large").unwrap().launch(stream, ())),
            "no variant of `k` takes this call\n  \
             large  sm_75 ptx: needs 1024 threads in a block; as built, the code allows 512"
        );
    });
}

#[test]
fn code_is_built_at_first_use_or_by_preloading_and_an_image_only_once() {
    on_sm_90(|fake, device, stream| {
        let unfit = format!("[kernel.unfit]\nfile = '../samples/nvcc/kernels.sm_80.cubin'\n{BLUR}");
        let module = load(device, &pack(&format!("[kernel.copy]\n{COPY}\n[kernel.read]\n{READ}\n{unfit}")));
        let (read, x, y) = (module.kernel("read").unwrap(), floats(device, 1), floats(device, 1));
        assert_eq!(calls(fake), "cuMemAlloc cuMemAlloc");
        module.preload().unwrap();
        // The two kernels are built side by side.
        let sorted = |calls: String| {
            let mut calls: Vec<_> = calls.split(' ').map(String::from).collect();
            calls.sort_unstable();
            calls
        };
        assert_eq!(
            sorted(calls(fake)),
            sorted(BUILD.to_owned() + BUILD.strip_prefix("cuModuleLoadDataEx").unwrap())
        );
        read.launch(stream, (&x,)).unwrap();
        module.kernel("copy").unwrap().launch(stream, (&x, &y)).unwrap();
        assert_eq!(all_calls(fake), "cuLaunchKernelEx cuLaunchKernelEx");
    });
}

#[test]
fn ptx_reaches_the_driver_without_its_byte_order_mark() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = std::fs::read_to_string("tests/ptx/kernels.ptx").unwrap();
    std::fs::write(&file, format!("\u{feff}{text}")).unwrap();
    let marked = package(&format!("file = '{}'\nentry = 'nothing'\n{ONE_THREAD}", file.path().display()));
    assert_eq!(chosen((12, 0), 75, &marked), "sm_75 ptx");
}
