use ciborium::{Value, cbor};
use kernpak_package::{Compression, Error, Field, Member, Package, PackageBuilder, Struct};

use super::*;

fn builder(kernels: impl IntoIterator<Item = Kernel>) -> PackageBuilder {
    let mut builder = PackageBuilder::new();
    for target in ["sm_80", "sm_90", "compute_75", "vulkan"] {
        builder.add_image(target.into());
    }
    for kernel in kernels {
        builder.add_kernel(kernel).unwrap();
    }
    builder
}

fn two_kernels() -> [Kernel; 2] {
    let mut saxpy =
        kernel("saxpy", &["a: f32", "x: in f32[n]"], vec![binding(&[("a", "f32"), ("x", "f32*")])]);
    saxpy.variants[0].when = parsed(&["n % 4 == 0"]);
    [saxpy, kernel("idle", &[], vec![variant("a", &["sm_80", "compute_75"]), variant("b", &["vulkan"])])]
}

/// A kernel whose one image is `bytes`.
pub fn add_with_image(builder: &mut PackageBuilder, name: &str, bytes: Vec<u8>) -> ImageId {
    let mut kernel = kernel(name, &[], vec![variant("v", &["sm_90"])]);
    let id = builder.add_image(bytes);
    kernel.variants[0].code[0].image = id;
    builder.add_kernel(kernel).unwrap();
    id
}

pub fn noise(seed: u8, count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn what_is_written_reads_back_from_a_file_or_from_any_address() {
    let (folder, mut builder) = (tempfile::tempdir().unwrap(), builder(two_kernels()));
    let path = folder.path().join("ops.kpk");
    builder.name("ops").version("1.0.0").write(&path).unwrap();
    let unaligned: &'static [u8] = &[&[0], &builder.to_bytes().unwrap()[..]].concat().leak()[1..];
    for package in [Package::open(&path).unwrap(), Package::from_bytes(unaligned).unwrap()] {
        package.verify().unwrap();
        assert_eq!((package.name(), package.version()), (Some("ops"), Some("1.0.0")));
        assert_eq!(package.kernel_names().unwrap(), ["idle", "saxpy"]);
        for kernel in two_kernels() {
            assert_eq!(package.kernel(&kernel.name).unwrap(), kernel);
        }
        assert_eq!(package.image(code("compute_75").image).unwrap(), b"compute_75");
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_order_of_adding() {
    let bytes = builder(two_kernels()).to_bytes().unwrap();
    assert_eq!(builder(two_kernels().into_iter().rev()).to_bytes().unwrap(), bytes);
}

#[test]
fn equal_images_are_stored_once_and_similar_ones_share_their_bytes() {
    let mut builder = PackageBuilder::new();
    for index in 0..20 {
        add_with_image(&mut builder, &format!("k{index}"), [noise(0, 20_000), vec![index / 2]].concat());
    }
    assert!(builder.to_bytes().unwrap().len() < 22_000);
    assert!((200_000..220_000).contains(&builder.compression(Compression::None).to_bytes().unwrap().len()));
}

#[test]
fn a_byte_too_many_is_damage() {
    let bytes = builder(two_kernels()).to_bytes().unwrap();
    let (longer, length) = ([&bytes[..], &[0]].concat(), bytes.len());
    let expected = format!("the package is damaged: it has {} bytes, but should have {length}", length + 1);
    assert_eq!(Package::from_bytes(longer).unwrap_err().to_string(), expected);
}

#[test]
fn only_what_is_asked_for_is_read() {
    let mut builder = PackageBuilder::new();
    // A small image is never in a large group.
    let ids = [(1, 3_000_000), (2, 1000)]
        .map(|(seed, bytes)| add_with_image(&mut builder, &format!("k{seed}"), noise(seed, bytes)));
    let mut bytes = builder.compression(Compression::None).to_bytes().unwrap();
    bytes[1000] ^= 1;
    let package = Package::from_bytes(bytes).unwrap();
    assert_eq!(package.kernel("k1").unwrap().name, "k1");
    assert_eq!(package.image(ids[1]).unwrap(), noise(2, 1000));
    assert_eq!(
        package.image(ids[0]).unwrap_err().to_string(),
        "the package is damaged: a group of images at offset 184 does not match its hash"
    );
}

#[test]
fn an_index_of_several_levels_finds_every_name() {
    // Long names make few entries a page, and so a deep tree from few kernels.
    let name = |index: usize| format!("{index:04}{}", "x".repeat(1500));
    let mut builder =
        builder((0..600).map(|index| kernel(&name(2 * index), &[], vec![variant("v", &["sm_80"])])));
    let package = Package::from_bytes(builder.compression(Compression::None).to_bytes().unwrap()).unwrap();
    package.verify().unwrap();
    assert_eq!(package.kernel_names().unwrap(), (0..600).map(|index| name(2 * index)).collect::<Vec<_>>());
    for index in 0..600 {
        assert_eq!(package.kernel(&name(2 * index)).unwrap().name, name(2 * index));
    }
    for missing in [name(601), "0000".into(), "z".into()] {
        assert!(matches!(package.kernel(&missing), Err(Error::NoKernel { .. })));
    }
}

#[test]
fn an_alias_finds_its_kernel_or_lists_the_candidates() {
    let instance = |name, label, aliases: &[&str]| {
        let mut kernel = kernel(name, &[], vec![variant(label, &["sm_80"])]);
        kernel.aliases = parsed(aliases);
        kernel
    };
    let kernels = [
        instance("_Zf", "a", &["affine<float, 4>", "affine"]),
        instance("_Zh", "b", &["affine<half, 4>", "affine"]),
    ];
    let package = Package::from_bytes(builder(kernels).to_bytes().unwrap()).unwrap();
    assert_eq!(package.kernel("affine<float,4>").unwrap().name, "_Zf");
    assert_eq!(package.kernel_with_variant("affine", "b").unwrap().name, "_Zh");
    assert_eq!(
        package.kernel("affine").unwrap_err().to_string(),
        "`affine` could be any of these kernels:\n  _Zf  affine<float, 4>\n  _Zh  affine<half, 4>"
    );
    assert_eq!(
        package.kernel("afine").unwrap_err().to_string(),
        "the package has no kernel `afine`; did you mean `affine`?"
    );
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ops.kpk");
    std::fs::write(&path, "old").unwrap();
    let error = builder([kernel("k", &[], vec![variant("v", &["sm_120"])])]).write(&path).unwrap_err();
    assert_eq!(error.to_string(), "cannot pack: the image of `main` was never added");
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_record_that_no_reader_would_take_is_not_written() {
    let mut tvm = kernpak_package::TvmMetadata::default();
    tvm.inputs = Some(vec!["x-x".repeat(1 << 22)]);
    assert_eq!(
        PackageBuilder::new().tvm(tvm).to_bytes().unwrap_err().to_string(),
        "cannot pack: the record `tvm`: it has more than the 8388608 items allowed; split it in two"
    );
}

/// A kernel that uses each key of a family.
fn whole_family() -> Kernel {
    let field = Field::new("p", "void*".parse().unwrap(), vec![Binding::Value(expr("x")), Binding::Null]);
    let mut inner = Struct::new(vec![Member::Field(field)]);
    inner.align = Some(16);
    let mut variant = binding(&[("0", "struct[16]")]);
    variant.args[0] = Binding::Struct(Struct::new(vec![Member::Struct(inner)]));
    variant.lets = lets(&[("tile", "8")]);
    variant.spec_over.insert("n".into(), parsed(&["2", "4"]));
    let mut kernel = family(&["x: in T[..., n]", "y: out T[..., n]?", "act: 'a' | 'b' = 'a'"], vec![variant]);
    (kernel.lets, kernel.require) = (lets(&[("half", "n / 2")]), parsed(&["n % 2 == 0"]));
    kernel.in_place.insert("y".into(), parsed(&["x"]));
    kernel.may_overlap.insert("y".into(), parsed(&["y"]));
    kernel
}

#[test]
fn a_family_reads_back() {
    let package = Package::from_bytes(builder([whole_family()]).to_bytes().unwrap()).unwrap();
    assert_eq!(package.kernel("k").unwrap(), whole_family());
}

#[test]
fn a_familys_record_has_the_keys_of_the_specification() {
    let field = cbor!({"name" => "p", "type" => "void*", "values" => [{"value" => "x"}, "null"]}).unwrap();
    let expected = cbor!({
        "name" => "k",
        "types" => {"T" => {"one_of" => ["f16", "f32"]}, "q4" => {"opaque" => {"bytes" => 18, "align" => 2}}},
        "params" => ["x: in T[..., n]", "y: out T[..., n]?", "act: 'a' | 'b' = 'a'"],
        "let" => {"half" => "n / 2"},
        "require" => ["n % 2 == 0"],
        "in_place" => {"y" => ["x"]},
        "may_overlap" => {"y" => ["y"]},
        "variants" => [{
            "label" => "v",
            "code" => [code("sm_90")],
            "slots" => [{"type" => "struct[16]"}],
            "args" => [{"struct" => {"members" => [{"struct" => {"members" => [{"field" => field}], "align" => 16}}]}}],
            "let" => {"tile" => "8"},
            "spec_over" => {"n" => ["2", "4"]},
        }],
    });
    assert_eq!(Value::serialized(&whole_family()).unwrap(), expected.unwrap());
}
