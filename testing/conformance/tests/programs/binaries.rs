//! Binaries out and in.

use std::slice;

use kernpak::{Backend, Geometry, Metadata, State};
use kernpak_conformance::refusal;

use crate::rig::{assert_has, from_binaries, on_each_backend, reloaded};

#[test]
fn binaries_come_in_device_order_and_load_again() {
    on_each_backend(|rig| {
        let mut program = rig.program_in(&rig.context, "constants")?;
        assert_eq!(program.binaries()?, [None, None]);
        program.set_constant("1", 100)?;
        program.build_on(slice::from_ref(rig.second()))?;
        assert!(matches!(program.binaries()?[..], [None, Some(_)]));
        program.set_constant("1", 200)?;
        program.build()?;

        let binaries: Vec<_> = program.binaries()?.into_iter().flatten().collect();
        let mut again = from_binaries(&rig.context, &binaries)?;
        assert_eq!((again.state(rig.first())?, again.il()), (State::Native, None));
        assert_eq!(again.binaries()?, program.binaries()?);
        assert_has(refusal(again.kernel("constants")), "that is a native binary on");
        assert_has(refusal(again.compile()), "that is a native binary on");
        again.build()?;
        let (kernel, one) = (again.kernel("constants")?, Geometry::new().threads([1]));
        rig.expect(rig.first(), &kernel, one, &[200_i64, 15, 9, 0])?;
        rig.expect(rig.second(), &kernel, one, &[100_i64, 15, 9, 0])
    });
}

#[test]
fn a_drivers_own_binary_loads_too() {
    on_each_backend(|rig| {
        let native = rig.built("basic")?.native_binary(rig.first())?;
        let mut program = from_binaries(&rig.alone(), slice::from_ref(&native))?;
        assert_eq!(program.native_binary(rig.first())?, native);
        program.build()?;
        if rig.backend == Backend::LevelZero {
            // SAFETY: it was built from this.
            unsafe { program.describe(&rig.il("basic")) }?;
        }
        rig.expect_sizes(rig.first(), &program)
    });
}

#[test]
fn missing_damaged_and_foreign_binaries_are_refused() {
    on_each_backend(|rig| {
        let (alone, good) = (rig.alone(), rig.built("basic")?.binaries()?.remove(0).expect("a binary"));
        assert_eq!(
            refusal(from_binaries(&rig.context, slice::from_ref(&good))),
            "1 binaries were given for 2 devices"
        );
        let missing = from_binaries(&rig.context, &[good.clone(), Vec::new()]);
        assert_has(refusal(missing), &format!("the binary for {} cannot be used", rig.second()));
        assert_has(refusal(from_binaries(&alone, &[rig.il("basic")])), "it is IL; pass it to `from_il`");

        let mut damaged = good.clone();
        damaged[good.len() / 2] ^= 1;
        assert_has(refusal(from_binaries(&alone, &[damaged])), "does not match its checksum");
        let junk = from_binaries(&alone, &[vec![0x5a; 4096]]).and_then(|mut program| program.build());
        assert!(junk.is_err());
        Ok(())
    });
}

#[test]
fn a_binary_keeps_its_metadata() {
    on_each_backend(|rig| {
        let mut program = rig.built("basic")?;
        program.add_metadata(&Metadata::new().required_block("sizes", [4, 2, 1]))?;
        let kernel = reloaded(&program)?.kernel("sizes")?;
        rig.expect(rig.first(), &kernel, Geometry::new().threads([8, 2]), &[40201_i32; 16])
    });
}

#[test]
fn another_back_ends_binary_reaches_no_driver() {
    on_each_backend(|rig| {
        if rig.backend == Backend::LevelZero {
            return Ok(());
        }
        let zebin = std::fs::read("../samples/intel/saxpy.dg2.zebin")?;
        let wrapped = kernpak::package::plan::Interface::default().wrap(&zebin)?;
        assert_has(refusal(from_binaries(&rig.alone(), &[wrapped])), "but the devices are");
        Ok(())
    });
}
