//! Constants and test cases in manifests.

use kernpak_build::array::{Format, HostArray};
use kernpak_package::{DType, Memory, TestArg};

use crate::extract::round_trip;
use crate::*;

/// Ends on line 7.
const KERNEL: &str = "file = 'k.ptx'\nargs = []\nthreads = [1]\n\
    types = { T = ['f32', 'bf16'], q = { bytes = 3 } }\n\
    params = ['x: in T[m, n] strides[a, b]', 'y: out T[m, n]', 'c: u8 = 1', 'w: in q[k]?', 's: f64 = 0', \
    \"act: 'none' | 'relu' = 'none'\"]\n[[kernel.k.test]]\n";

/// Its bytes count up from 0.
fn ramp(dtype: DType, shape: &[usize]) -> HostArray {
    let bytes = (0..shape.iter().product::<usize>() * dtype.bytes() as usize).map(|index| index as u8);
    HostArray { dtype, shape: shape.into(), bytes: bytes.collect() }
}

fn stocked() -> Folder {
    let (folder, npy) =
        (Folder::new(), |dtype, shape| Format::Npy.encode(&[("", &ramp(dtype, shape))]).unwrap());
    let tensors = [("a.weight", &ramp(DType::BF16, &[2, 3])), ("bias", &ramp(DType::I8, &[5]))];
    folder
        .write("k.ptx", ptx("sm_80", "k", ""))
        .write("x.npy", npy(DType::F32, &[2, 3]))
        .write("bits.npy", npy(DType::U16, &[2, 3]))
        .write("bytes.npy", npy(DType::U8, &[2, 3]))
        .write("large.npy", npy(DType::F32, &[100_000]))
        .write("model.safetensors", Format::Safetensors.encode(&tensors).unwrap());
    folder
}

const CONSTANTS: &str = "[constant]\nlarge = 'large.npy'\n'a.weight' = 'model.safetensors'\n\
    b = 'model.safetensors:bias'\n__metadata__ = { data = 'bits.npy', dtype = 'bf16' }\n\
    '../A weight' = { data = 'bytes.npy', shape = [2, 2], strides = [1, 3], offset = 1 }";

#[test]
fn constants_need_no_kernel_and_survive_merging_and_extraction() {
    let folder = stocked();
    let package = folder.write("c.toml", CONSTANTS).pack(&["c.toml"]);
    let describe = |name: &String| format!("{name}: {}", package.constant(name).unwrap());
    assert_eq!(
        join(package.constant_names().unwrap().iter().map(describe)),
        "../A weight: u8[2, 2], __metadata__: bf16[2, 3], a.weight: bf16[2, 3], b: i8[5], large: f32[100000]"
    );
    let bytes = |name| package.array_data(&package.constant(name).unwrap()).unwrap().to_vec().unwrap();
    assert_eq!((bytes("../A weight"), bytes("b")), (vec![1, 4, 2, 5], vec![0, 1, 2, 3, 4]));
    assert!(bytes("large") == ramp(DType::F32, &[100_000]).bytes);
    assert_eq!(
        join(round_trip(&folder, &["c.toml"])),
        "___A_weight.npy, __metadata__.safetensors, b.npy, large.npy, kernpak.toml"
    );
    folder.write("c.kpk", folder.bytes(&["c.toml"]));
    assert!(folder.bytes(&["k.ptx", "c.kpk", "c.toml"]) == folder.bytes(&["c.toml", "k.ptx"]));
    folder.write("d.toml", "constant.b = 'x.npy'");
    assert_eq!(
        folder.error(&["c.kpk", "d.toml"]),
        "c.kpk and d.toml each have a different constant called `b`: one is i8[5] and the other f32[2, 3]"
    );
    assert!(folder.packer(&["c.toml"]).cargo_directives().to_string().contains("large.npy"));
}

#[test]
fn a_bad_constant_is_an_error_at_its_place() {
    let folder = stocked();
    for (line, error) in [
        ("w = 'gone.npy'", "2:6: cannot read gone.npy: No such file"),
        ("w = 'model.safetensors:bais'", "2:6: cannot read model.safetensors: it has no tensor `bais`; did"),
        ("w = 'k.ptx'", "2:6: cannot read k.ptx: it is not a .npy file"),
        ("a.b = 'x.npy'", "2:1: a constant is a file, or a table with `data`; put a name that has dots in"),
        ("w = { data = 'x.npy', dtype = 'f16' }", "2:5: f16 is not as wide as f32, so this needs a `shape`"),
        (
            "w = { data = 'x.npy', offset = 1 }",
            "2:5: `w` reaches over 7 elements of f32, but its memory holds 6",
        ),
        ("w = 3", "2:5: `w` takes a string, not an integer"),
    ] {
        let found = folder.write("c.toml", format!("[constant]\n{line}")).error(&["c.toml"]);
        assert!(found.starts_with(&format!("c.toml:{error}")), "{found}");
    }
}

const CASES: &str = "args = ['x.npy', 'zeros:T:2x3', 0x10, 'zeros:q:2', nan, 'none']\nexpect.y = 'x.npy'\n\
    [[kernel.k.test]]\nname = 'views'\ntolerance = 1\nvariant = 'k'\ngrid = [2, 3]\nblock = 32\nshared = 16\n\
    args.y = { same_as = 'x', shape = [3, 2], offset = 0 }\n\
    args.x = { data = 'x.npy', dtype = 'bf16', shape = [3, 2], strides = [1, 3], offset = 6 }\n\
    args.w = 'none'\nargs.s = -0.0\nexpect.y = { data = 'bits.npy', dtype = 'bf16', shape = [3, 2] }\n\
    [[kernel.k.test]]\nthreads = 7\nexpect.x = 'x.npy'\n\
    args = { x = { data = 'bits.npy', dtype = 'bf16' }, y = { same_as = 'x' }, c = true, s = '_' }\n";

#[test]
fn cases_keep_every_form_of_argument_through_extraction() {
    let folder = stocked();
    let cases = folder.manifest(&format!("{KERNEL}{CASES}")).pack(&["k.toml"]).tests("k").unwrap();
    let zeros = |dtype, shape| TestArg::Buffer { memory: Memory::Zeros { dtype, shape }, view: None };
    assert_eq!(cases[0].args["y"], zeros(DType::F32, vec![2, 3]));
    assert_eq!(cases[0].args["w"], zeros(DType::U8, vec![6]));
    assert_eq!(cases[0].args["act"], TestArg::Text("none".into()));
    let view = |case: usize, name| {
        let view = cases[case].view(name).unwrap();
        format!("{}{:?} {:?} {}", view.dtype, view.shape, view.strides, view.offset)
    };
    assert_eq!([view(1, "x"), view(1, "y")], ["bf16[3, 2] [1, 3] 6", "bf16[3, 2] [2, 1] 0"]);
    assert_eq!([view(2, "x"), view(2, "y")], ["bf16[2, 3] [3, 1] 0"; 2]);
    assert_eq!(
        (cases[1].grid, cases[1].block, cases[1].tolerance),
        (Some([2, 3, 1]), Some([32, 1, 1]), Some(1.0))
    );
    assert_eq!(
        join(round_trip(&folder, &["k.toml"])),
        "k.sm_80.ptx, k_1_x.npy, k_2_y_expected.safetensors, k_3_x.safetensors, kernpak.toml"
    );
    let by_value = "file = 'k.ptx'\nargs = []\nparams = ['p: struct[3]', 'y: void*']\n\
                    test = { args = ['@p.bin', 'x.npy'], expect.y = 'x.npy' }";
    assert!(
        round_trip(folder.write("p.bin", "abc").manifest(by_value), &["k.toml"])
            .contains(&"k_1_p.bin".into())
    );
}

#[test]
fn merging_keeps_the_cases_of_every_input_once_in_any_order() {
    let folder = stocked();
    folder.write("first.kpk", folder.manifest(&format!("{KERNEL}{CASES}")).bytes(&["k.toml"]));
    assert!(folder.bytes(&["first.kpk", "k.toml"]) == folder.bytes(&["k.toml"]));
    folder.edit("k.toml", "threads = 7", "threads = 8");
    assert_eq!(folder.pack(&["first.kpk", "k.toml"]).tests("k").unwrap().len(), 4);
    assert!(folder.bytes(&["first.kpk", "k.toml"]) == folder.bytes(&["k.toml", "first.kpk"]));
}

#[test]
fn a_case_that_does_not_suit_the_signature_is_an_error_at_its_place() {
    let folder = stocked();
    let check = |keys: String, error: &str| {
        let found = folder.fault(&format!("{KERNEL}{keys}"));
        assert!(found.starts_with(error), "{found}");
    };
    for (args, error) in [
        ("{ xx = 1 }", "8:10: `k` has no parameter `xx`; did you mean `x`?"),
        ("['x.npy']", "8:8: missing an argument for `y: out T[m, n]`"),
        ("[1, 2, 3, 4, 5, 6, 7]", "8:27: there are 7 arguments, but `k` has room for 6"),
        (
            "['bits.npy', 'x.npy']",
            "8:10: argument `x` of `k` is u16[2, 3], but the signature says in T[m, n]",
        ),
        (
            "['x.npy', 'zeros:bf16:2x3']",
            "8:19: argument `y` of `k` is bf16[2, 3], but the signature says out T[m, n], where T is f32",
        ),
        ("['large.npy', 'x.npy']", "8:10: argument `x` of `k` is f32[100000], but"),
        ("['none', 'x.npy']", "8:10: argument `x` of `k` is none, but"),
        ("['x.npy', 'x.npy', 256]", "8:27: argument `c` of `k` is 256, but the signature says u8"),
        ("['x.npy', 'x.npy', 1.5]", "8:27: argument `c` of `k` is 1.5, but"),
        ("['x.npy', 'x.npy', 1, '_', 0, 'gelu']", "8:39: argument `act` of `k` is `gelu`, but"),
        ("['x.npy', 'what']", "8:19: invalid argument for `y: out T[m, n]`: wanted a number"),
        ("['zeros:T:2x3', 'zeros:T:2x3']", "8:10: cannot make zeros for `x`: no other argument sets T"),
        ("['x.npy', { same_as = 'y' }]", "8:31: `y` is not a buffer with memory of its own"),
        ("['x.npy', { same_as = 'x', offset = 1 }]", "8:18: argument `y` of `k` reaches over 7 elements"),
        (
            "['x.npy', { same_as = 'x', strides = [1] }]",
            "8:18: argument `y` of `k` has the shape [2, 3], but the strides [1]",
        ),
        ("['x.npy', { shape = [2, 3] }]", "8:18: a buffer's table needs either `data` or `same_as`"),
        ("['x.npy', { data = 3 }]", "8:27: `data` takes F.npy"),
    ] {
        check(format!("args = {args}\nexpect.y = 'x.npy'"), error);
    }
    for (keys, error) in [
        ("", "7:1: a test needs a result to compare"),
        ("expect.c = 'x.npy'", "9:13: `c` is not a buffer in this call"),
        ("expect.y = 'large.npy'", "9:13: `y` is f32[2, 3], but is expected to be f32[100000]"),
        ("expected = 1", "9:1: unknown key `expected` in a test; did you mean `expect`?"),
        ("tolerance = -1", "9:13: the tolerance is -1"),
        ("variant = 'kk'", "9:12: `k` has no variant `kk`"),
        ("grid = []", "9:8: `grid` takes one to three sizes, not 0"),
    ] {
        check(format!("args = ['x.npy', 'x.npy']\n{keys}"), error);
    }
}

#[test]
fn a_size_of_local_memory_may_be_an_expression() {
    let folder = stocked();
    let keys = "file = 'local.spv'\ntest.args = ['zeros:u32:2x3', 'zeros:u32:4', '4 * block.x']\n\
                test.threads = 4\ntest.expect.out = 'x.npy'";
    round_trip(folder.copy(&sample("intel/local.spv"), "local.spv").manifest(keys), &["k.toml"]);
    let fault = folder.fault(&keys.replace("block", "blokc"));
    assert!(fault.starts_with("3:") && fault.contains("did you mean `block.x`?"), "{fault}");
}
