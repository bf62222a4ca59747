//! Device globals and functions.

use kernpak::{Backend, Error, Geometry, Metadata, Program, TaggedValue};
use kernpak_conformance::{refusal, skip};

use crate::rig::{assert_has, on_each_backend, reloaded};

#[test]
fn globals_are_read_and_written_between_launches() {
    on_each_backend(|rig| {
        let (device, mut program) = (rig.first(), rig.program("basic")?);
        assert_has(
            refusal(program.global(device, "counter")),
            "cannot find a global of a program that is IL",
        );
        let mapping = [&[0; 8][..], b"counter"].concat();
        program
            .add_metadata(&Metadata::new().tagged("hits@global_id_mapping", TaggedValue::Bytes(&mapping))?)?;
        program.build()?;
        if rig.backend == Backend::Vulkan {
            assert_eq!(refusal(program.global(device, "hits")), "this back end has no device globals");
            return Ok(());
        }
        let (hits, table, bump) =
            (program.global(device, "hits")?, program.global(device, "table")?, program.kernel("bump")?);
        assert_eq!((hits.byte_len(), table.byte_len()), (4, 16));
        assert!(hits.address() != 0 && hits.address() != table.address());
        assert_eq!(bump.global(device, "hits")?.address(), hits.address());
        assert_eq!(
            refusal(program.global(device, "hitz")),
            "the program has no global `hitz`; did you mean `hits`?"
        );
        assert_eq!(reloaded(&program)?.global(device, "hits")?.byte_len(), 4);
        drop(program);

        let one = Geometry::new().threads([1]);
        rig.expect(device, &bump, one, &[41, 4])?;
        table.write(12, &77_i32.to_le_bytes())?;
        rig.expect(device, &bump, one, &[42, 77])?;
        // Nothing but the read itself waits for this launch.
        let (out, stream, mut count) = (device.upload(&[0, 0])?, device.stream()?, [0; 4]);
        // SAFETY: it writes two values.
        unsafe { bump.launch_unchecked(&stream, &one, (&out,)) }?;
        hits.read(0, &mut count)?;
        assert!(!rig.computes || i32::from_le_bytes(count) == 43, "{count:?}");

        assert_eq!(
            refusal(table.write(13, &[0; 4])),
            "4 bytes at offset 13 are outside `table`, which has 16"
        );
        assert_has(refusal(table.read(usize::MAX, &mut count)), "are outside `table`");
        Ok(table.read(16, &mut [])?)
    });
}

#[test]
fn a_device_function_has_an_address_where_the_driver_gives_it() {
    on_each_backend(|rig| {
        let (device, mut library) = (rig.first(), rig.program("exporter")?);
        assert_has(
            refusal(library.function_address(device, "triple")),
            "cannot find a function of a program that is IL",
        );
        if rig.backend != Backend::LevelZero {
            let message = refusal(rig.built("basic")?.function_address(device, "triple"));
            assert_eq!(message, "this back end does not tell the address of a device function");
            return Ok(());
        }
        Program::link_dynamically(&mut [&mut library])?;
        match library.function_address(device, "triple") {
            Err(error @ Error::Driver { .. }) if error.to_string().contains("UNSUPPORTED_FEATURE") => {
                skip(device, error)
            }
            address => {
                assert_ne!(address?, 0);
                assert_has(refusal(library.function_address(device, "double")), "has no function `double`");
            }
        }
        Ok(())
    });
}
