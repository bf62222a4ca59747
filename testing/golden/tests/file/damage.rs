//! A package that is damaged, before it is opened or while it is open.

use std::fs;
use std::os::unix::fs::FileExt;

use kernpak_package::{Error, Package, PackageBuilder, TvmMetadata};

use crate::golden;

/// One record of each kind from the golden package, since every byte of this will be tried.
fn small(name: &str) -> Vec<u8> {
    let (golden, mut builder) = (golden(), PackageBuilder::new());
    let (mut kernel, microkernel) =
        (golden.kernel("group_sum").unwrap(), golden.microkernel("assembly").unwrap());
    kernel.aliases.push("sum".into());
    for id in [kernel.variants[0].code[0].image, microkernel.code[0].image] {
        builder.add_image(golden.image(id).unwrap());
    }
    let (case, constant) =
        (golden.tests("group_sum").unwrap().remove(0), golden.constant("norm.weight").unwrap());
    for array in case.arrays().map(|(_, array)| array).chain([&constant]) {
        builder.add_array_data(golden.array_data(array).unwrap());
    }
    builder
        .name(name)
        .tvm(TvmMetadata::default())
        .add_kernel(kernel)
        .unwrap()
        .add_test("group_sum", case)
        .unwrap();
    builder.add_microkernel(microkernel).unwrap().add_constant(name, constant).unwrap().to_bytes().unwrap()
}

type Read = fn(&Package) -> Result<String, Error>;

/// Each way to read some of [`small`], as text.
const READS: [Read; 6] = [
    |package| Ok(format!("{:?} {:?} {:?}", package.name(), package.kernel_names()?, package.tvm()?)),
    |package| Ok(format!("{:?}", package.image(package.kernel("sum")?.variants[0].code[0].image)?)),
    |package| Ok(format!("{:?}", package.image(package.microkernel("assembly")?.code[0].image)?)),
    |package| Ok(format!("{:?}", package.array_data(&package.constant("old")?)?.to_vec()?)),
    |package| Ok(format!("{:?}", package.tests("group_sum")?)),
    |package| package.verify().map(|()| String::new()),
];

fn contents(bytes: &[u8]) -> [String; 6] {
    let package = Package::from_bytes(bytes.to_vec()).unwrap();
    READS.map(|read| read(&package).unwrap())
}

#[track_caller]
fn assert_old_or_damaged(package: &Package, old: &[String]) {
    for (read, old) in READS.iter().zip(old) {
        match read(package) {
            Ok(found) => assert_eq!(found, *old),
            Err(error) => {
                assert!(matches!(error, Error::Damaged { .. } | Error::NotAPackage { .. }), "{error}")
            }
        }
    }
    assert!(package.verify().is_err());
}

#[test]
fn any_flipped_byte_and_any_cut_is_caught_before_it_is_used() {
    let intact = small("old");
    let old = contents(&intact);
    for position in 0..intact.len() {
        assert!(Package::from_bytes(intact[..position].to_vec()).is_err(), "cut at {position}");
        let mut flipped = intact.clone();
        flipped[position] ^= if position % 9 == 8 { 0xff } else { 1 << (position % 9) };
        match Package::from_bytes(flipped) {
            Ok(package) => assert_old_or_damaged(&package, &old),
            Err(error) => {
                assert!(matches!(error, Error::Damaged { .. } | Error::NotAPackage { .. }), "{error}")
            }
        }
    }
}

#[test]
fn a_file_that_changes_while_open_gives_its_old_contents_or_an_error() {
    let (intact, other) = (small("old"), small("new"));
    let (old, file) = (contents(&intact), tempfile::NamedTempFile::new().unwrap());
    let cuts = (0..intact.len()).step_by(13).map(|length| intact[..length].to_vec());
    for (turn, changed) in cuts.chain([other, vec![0; intact.len()]]).enumerate() {
        fs::write(&file, &intact).unwrap();
        let package = Package::open(&file).unwrap();
        // Some of it is in memory by then.
        READS[..turn % 4].iter().for_each(|read| drop(read(&package)));
        file.as_file().set_len(changed.len() as u64).unwrap();
        file.as_file().write_all_at(&changed, 0).unwrap();
        assert_old_or_damaged(&package, &old);
    }
}

#[test]
fn a_file_that_is_replaced_or_removed_while_open_gives_its_old_contents() {
    let (intact, folder) = (small("old"), tempfile::tempdir().unwrap());
    let path = folder.path().join("ops.kpk");
    let replace = || PackageBuilder::new().name("new").write(&path).unwrap();
    for change in [&replace as &dyn Fn(), &|| fs::remove_file(&path).unwrap()] {
        fs::write(&path, &intact).unwrap();
        let package = Package::open(&path).unwrap();
        change();
        assert_eq!(READS.map(|read| read(&package).unwrap()), contents(&intact));
    }
}
