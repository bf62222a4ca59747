//! Static and dynamic links.

use std::slice;

use kernpak::{Backend, BuildOptions, BuildStatus, Geometry, Metadata, Program, State};
use kernpak_conformance::refusal;

use crate::rig::{assert_has, on_each_backend, reloaded};

#[test]
fn objects_link_in_any_order_and_can_be_used_again() {
    on_each_backend(|rig| {
        let (importer, exporter) = (rig.compiled("importer")?, rig.compiled("exporter")?);
        for inputs in [[&importer, &exporter], [&exporter, &importer]] {
            let mut linked = Program::from_objects(&inputs)?;
            assert_eq!(
                (linked.state(rig.first())?, linked.status(rig.first())?),
                (State::Object, BuildStatus::NotStarted)
            );
            linked.link()?;
            assert_eq!(linked.kernel_names()?, ["use_triple"]);
            rig.expect_tripled(rig.first(), &linked.kernel("use_triple")?)?;
            rig.expect_tripled(rig.first(), &reloaded(&linked)?.kernel("use_triple")?)?;
        }
        assert_eq!(importer.state(rig.first())?, State::Object);
        assert_eq!(refusal(Program::from_objects(&[])), "a link needs at least one program");
        Ok(())
    });
}

#[test]
fn a_link_has_the_devices_that_all_its_inputs_are_objects_on() {
    on_each_backend(|rig| {
        let (mut importer, mut exporter) =
            (rig.program_in(&rig.context, "importer")?, rig.program_in(&rig.context, "exporter")?);
        importer.compile()?;
        exporter.compile_on(slice::from_ref(rig.second()))?;
        let mut linked = Program::from_objects(&[&importer, &exporter])?;
        assert_eq!(linked.devices(), slice::from_ref(rig.second()));
        linked.link()?;
        rig.expect_tripled(rig.second(), &linked.kernel("use_triple")?)
    });
}

#[test]
fn an_unresolved_symbol_is_named_and_can_be_supplied() {
    on_each_backend(|rig| {
        let message = refusal(rig.built("importer"));
        assert!(
            message.starts_with("the program did not build\n") && message.contains("triple"),
            "{message}"
        );

        let mut object = rig.compiled("importer")?;
        let message = refusal(object.link());
        assert!(message.starts_with("the program did not link\n") && message.contains("triple"), "{message}");
        assert_eq!(object.state(rig.first())?, State::Invalid);
        assert_has(&object.log(rig.first())?.errors, "triple");
        assert_has(refusal(object.link()), "triple");

        let mut mended = Program::from_objects(&[&object, &rig.compiled("exporter")?])?;
        mended.link()?;
        rig.expect_tripled(rig.first(), &mended.kernel("use_triple")?)
    });
}

#[test]
fn metadata_survives_a_link() {
    on_each_backend(|rig| {
        let mut object = rig.compiled("basic")?;
        object.add_metadata(&Metadata::new().required_block("sizes", [2, 2, 2]).global("hits", "counter"))?;
        let mut linked = Program::from_objects(&[&rig.compiled("exporter")?, &object])?;
        linked.link()?;
        rig.expect(
            rig.first(),
            &linked.kernel("sizes")?,
            Geometry::new().threads([2, 2, 4]),
            &[20202_i32; 16],
        )?;
        if rig.backend != Backend::Vulkan {
            assert_eq!(linked.global(rig.first(), "hits")?.byte_len(), 4);
        }
        Ok(())
    });
}

#[test]
fn modules_link_dynamically_on_level_zero() {
    on_each_backend(|rig| {
        let (mut importer, mut exporter) = (rig.program("importer")?, rig.compiled("exporter")?);
        let alone = refusal(Program::link_dynamically(&mut [&mut importer]));
        if rig.backend != Backend::LevelZero {
            assert_eq!(alone, "only Level Zero links modules dynamically; use `Program::from_objects`");
            return Ok(());
        }
        assert_has(alone, "triple");
        assert_eq!(importer.state(rig.first())?, State::Invalid);
        Program::link_dynamically(&mut [&mut importer, &mut exporter])?;
        assert_eq!([importer.state(rig.first())?, exporter.state(rig.first())?], [State::Executable; 2]);
        let kernel = importer.kernel("use_triple")?;
        drop((importer, exporter));
        rig.expect_tripled(rig.first(), &kernel)
    });
}

#[test]
fn a_dynamic_link_that_failed_on_one_device_can_be_retried() {
    on_each_backend(|rig| {
        if rig.backend != Backend::LevelZero {
            return Ok(());
        }
        let (mut importer, mut exporter) =
            (rig.program_in(&rig.context, "importer")?, rig.program_in(&rig.context, "exporter")?);
        let second = slice::from_ref(rig.second());
        exporter.set_options(second, &BuildOptions::new().max_registers(7))?;
        assert_has(refusal(Program::link_dynamically(&mut [&mut importer, &mut exporter])), "not 7");
        assert_eq!(
            [importer.state(rig.first())?, importer.state(rig.second())?],
            [State::Executable, State::Invalid]
        );

        exporter.set_options(second, &BuildOptions::new())?;
        Program::link_dynamically(&mut [&mut importer, &mut exporter])?;
        let mut late = rig.program_in(&rig.context, "importer")?;
        assert_has(refusal(Program::link_dynamically(&mut [&mut late, &mut exporter])), "that is executable");
        rig.expect_tripled(rig.second(), &importer.kernel("use_triple")?)
    });
}
