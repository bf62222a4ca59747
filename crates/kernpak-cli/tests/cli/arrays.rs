//! The array files that `run` reads and writes. NumPy wrote the `.npy` files in `arrays/`.

use crate::sandbox::Sandbox;

/// Compares a file that `kpk` wrote with NumPy's, whose header is spaced differently.
fn assert_same_npy(ours: &[u8], numpy: &[u8]) {
    let parts = |file: &[u8]| {
        let (header, data) = file[10..].split_at(u16::from_le_bytes([file[8], file[9]]).into());
        let header: String = str::from_utf8(header).unwrap().split_whitespace().collect();
        (file[..8].to_vec(), header.replace(",)", ")").replace(",}", "}"), data.to_vec())
    };
    assert_eq!(parts(ours), parts(numpy));
}

#[test]
fn every_npy_type_is_read_and_written() {
    let sandbox = Sandbox::with_ops();
    let integers = ["i1 i8", "i2 i16", "i4 i32", "i8 i64", "u1 u8", "u2 u16", "u4 u32", "u8 u64"];
    let cases = (integers.map(|names| (names, "[4] = [0, 1, 2, 100]")).into_iter())
        .chain(["f2 f16", "f4 f32", "f8 f64"].map(|names| (names, "[4] = [0.0, 1.0, 2.0, 100.0]")))
        .chain([
            ("b1 bool", "[4] = [false, true, true, true]"),
            ("rank0 f64", "[] = [2.5]"),
            ("empty f32", "[0, 3] = []"),
        ]);
    for (names, values) in cases {
        let (stem, dtype) = names.split_once(' ').unwrap();
        let file = format!("arrays/{stem}.npy");
        assert_eq!(
            sandbox.kpk(&format!("run ops.kpk keep {file}")).succeeds().stdout,
            format!("x: {dtype}{values}\n")
        );
        sandbox.kpk(&format!("run ops.kpk keep {file} --save x=out.npy --expect x={file}")).succeeds();
        assert_same_npy(&sandbox.read("out.npy"), &sandbox.read(&file));
    }
}

#[test]
fn every_npy_layout_becomes_little_endian_and_row_major() {
    let sandbox = Sandbox::with_ops();
    for layout in ["big", "fortran", "v2", "v3"] {
        sandbox.kpk(&format!("run ops.kpk keep arrays/cube.{layout}.npy --save 0=out.npy")).succeeds();
        assert_same_npy(&sandbox.read("out.npy"), &sandbox.read("arrays/cube.npy"));
    }
    let preview = "x: i16[2, 3, 4] = [0, 1, 2, 3, ..., 20, 21, 22, 23]\n";
    sandbox.kpk("run ops.kpk keep arrays/cube.npy").succeeds().prints(preview);
}

#[test]
fn safetensors_hold_the_types_that_npy_lacks() {
    let sandbox = Sandbox::with_ops();
    for (tensor, dtype) in [("w.bf16", "bf16"), ("w.f8_e4m3", "f8e4m3"), ("w.f8_e5m2", "f8e5m2")] {
        let line = format!("run ops.kpk keep arrays/small.safetensors:{tensor}");
        let preview = format!("x: {dtype}[2] = [1.0, -2.5]");
        sandbox.kpk(&line).succeeds().prints(&preview);
        sandbox.kpk(&format!("{line} --save x=out.npy")).fails(1, "give a name that ends in .safetensors");
        sandbox.kpk(&format!("{line} --save x=out.safetensors")).succeeds();
        sandbox.kpk("run ops.kpk keep out.safetensors:x").succeeds().prints(&preview);
    }
}

#[test]
fn tensors_are_named_after_their_parameters_unless_told() {
    let sandbox = Sandbox::with_ops();
    let saves = "--save x=all.safetensors --save y=./all.safetensors --save y=one.safetensors:sum";
    sandbox.kpk(&format!("run ops.kpk saxpy 2 x.npy y.npy {saves}")).succeeds();
    let bytes = sandbox.read("all.safetensors");
    assert_eq!(safetensors::SafeTensors::deserialize(&bytes).unwrap().len(), 2);
    sandbox
        .kpk("run ops.kpk saxpy 1 all.safetensors all.safetensors")
        .succeeds()
        .prints("[13.0, 26.0, 39.0, 52.0]");
    let line = "run ops.kpk saxpy 1 all.safetensors all.safetensors --save y=all.safetensors:y";
    sandbox.kpk(line).fails(2, "all.safetensors also has `x`, which would be lost");
    assert_eq!(sandbox.read("all.safetensors"), bytes);
    sandbox.kpk(&format!("{line} --save x=all.safetensors")).succeeds();
    sandbox.kpk("run ops.kpk keep one.safetensors --expect x=one.safetensors:sum").succeeds();
    sandbox.kpk("run ops.kpk keep one.safetensors:sun").fails(1, "no tensor `sun`; did you mean `sum`?");
    sandbox
        .kpk("run ops.kpk keep arrays/small.safetensors")
        .fails(1, "it has `w.bf16`, `w.f8_e4m3`, `w.f8_e5m2`");
}

#[test]
fn a_bad_array_file_is_named_with_its_fault() {
    let sandbox = Sandbox::with_ops();
    let (npy, tensors) = (sandbox.read("arrays/f4.npy"), sandbox.read("arrays/small.safetensors"));
    sandbox.write("text.npy", "1, 2, 3");
    sandbox.write("stub.npy", &npy[..40]);
    sandbox.write("cut.npy", &npy[..npy.len() - 1]);
    sandbox.write("v9.npy", [&npy[..6], &[9], &npy[7..]].concat());
    sandbox.write("long.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{");
    sandbox.write_npy("huge.npy", "<f4", "4294967296, 4294967296", []);
    sandbox.write_npy("hex.npy", "<f4", "0xffffffffff, 0xffffffffff", []);
    sandbox.write_npy("vast.npy", "<f4", "1000000000000,", []);
    sandbox.write_npy("negative.npy", "<f4", "-1,", []);
    sandbox.write("cut.safetensors", &tensors[..tensors.len() - 1]);
    sandbox.write("text.safetensors", "this is no tensor file");
    sandbox.write("json.safetensors", b"\x02\0\0\0\0\0\0\0{]");
    for (file, cause) in [
        ("missing.npy", "No such file"),
        ("text.npy", "it is not a .npy file"),
        ("stub.npy", "it ends inside its header"),
        ("long.npy", "it ends inside its header"),
        ("v9.npy", "it has format 9"),
        ("cut.npy", "it has 15 bytes of data, but f32[4] takes 16"),
        ("huge.npy", "its shape is not a tuple of sizes whose product fits"),
        ("hex.npy", "its shape is not a tuple of sizes whose product fits"),
        ("negative.npy", "its shape is not a tuple of sizes whose product fits"),
        ("vast.npy", "it has 0 bytes of data"),
        ("arrays/c8.npy", "its type `<c8` is not"),
        ("arrays/records.npy", "it holds records"),
        ("cut.safetensors:w.f8_e5m2", "it is cut short"),
        ("text.safetensors:x", "it is cut short or is not safetensors"),
        ("json.safetensors:x", "its header is malformed"),
    ] {
        let path = file.split(':').next().unwrap();
        sandbox.kpk(&format!("run ops.kpk keep {file}")).fails(1, &format!("cannot read {path}: {cause}"));
    }
}

#[test]
fn a_failed_run_saves_nothing() {
    let sandbox = Sandbox::with_ops();
    sandbox.write("old.npy", "precious");
    for (rest, status, cause) in [
        ("zeros:f32:3", 1, "argument `y`"),
        ("y.npy --grid 1,4000000000", 1, "the grid is 4000000000 on axis y"),
        ("y.npy --device cuda", 1, "cuda is unavailable"),
        ("y.npy --save z=new.npy", 1, "no parameter `z`"),
        ("y.npy --save x=nowhere/new.npy", 1, "cannot write nowhere/new.npy"),
        ("y.npy --save x=data", 1, "it is a folder"),
        ("y.npy --save x=./old.npy", 2, "--save names ./old.npy twice"),
        ("y.npy --expect y=missing.npy", 1, "cannot read missing.npy"),
    ] {
        let outcome =
            sandbox.kpk(&format!("run ops.kpk saxpy --save y=old.npy 2 x.npy {rest}")).fails(status, cause);
        assert!(!outcome.stderr.contains("ran variant"), "{outcome}");
        assert_eq!(sandbox.read("old.npy"), b"precious");
    }
}

#[test]
fn an_input_changes_only_if_it_is_saved_over() {
    let sandbox = Sandbox::with_ops();
    sandbox.kpk("run ops.kpk saxpy 100 x.npy y.npy").succeeds();
    assert_eq!(sandbox.kpk("run ops.kpk saxpy 1 x.npy y.npy --save y=y.npy").succeeds().stdout, "");
    sandbox.kpk("run ops.kpk keep y.npy").succeeds().prints("[11.0, 22.0, 33.0, 44.0]");
}
