//! The cache, with real drivers and real processes.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use kernpak::{Backend, BuildOptions, Cache, Context, Geometry, Program};
use kernpak_conformance::{Outcome, process};

use crate::packages::linked_module;
use crate::rig::{Rig, on_each_backend};

fn cached(rig: &Rig, folder: &Path) -> Context {
    rig.alone().with_cache(Cache::at(folder))
}

/// Links one kernel and specializes another, and checks both.
fn work(rig: &Rig, folder: &Path) -> Outcome {
    let module = linked_module(rig, &cached(rig, folder))?;
    rig.expect_tripled(rig.first(), &module.kernel("use_triple")?)?;
    rig.expect(rig.first(), &module.kernel("constants")?, Geometry::new(), &[200_i64, 15, 9, 1])
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn entries(folder: &Path) -> Outcome<usize> {
    Ok(Cache::at(folder).usage()?.total.entries)
}

#[test]
fn a_second_load_adds_nothing_and_damage_is_a_miss() {
    on_each_backend(|rig| {
        let folder = tempfile::tempdir()?;
        work(rig, folder.path())?;
        let count = entries(folder.path())?;
        assert!(count > 0);
        work(rig, folder.path())?;
        for (turn, file) in files(folder.path()).into_iter().enumerate() {
            let mut bytes = fs::read(&file)?;
            let middle = bytes.len() / 2;
            if turn % 2 == 0 {
                bytes.truncate(middle)
            } else {
                bytes[middle..].iter_mut().for_each(|byte| *byte ^= 0x55)
            }
            fs::write(file, bytes)?;
        }
        work(rig, folder.path())?;
        assert_eq!(entries(folder.path())?, count);
        Ok(())
    });
}

#[test]
fn constants_and_options_are_in_the_key() {
    on_each_backend(|rig| {
        let folder = tempfile::tempdir()?;
        let context = cached(rig, folder.path());
        for (count, level) in [(1, 3), (2, 3), (1, 0), (2, 3), (1, 3)] {
            let mut program = rig.program_in(&context, "constants")?;
            program.set_constant("1", count)?;
            program.set_options(context.devices(), &BuildOptions::new().optimization(level))?;
            program.build()?;
            rig.expect_constants(&program, [count, 15, 9, 0])?;
        }
        // lavapipe gives nothing to keep.
        let kept = entries(folder.path())?;
        assert!(kept == 3 || rig.backend == Backend::Vulkan && kept == 0, "{kept} entries");
        Ok(())
    });
}

#[test]
fn a_hit_has_the_log_of_the_miss() {
    on_each_backend(|rig| {
        let folder = tempfile::tempdir()?;
        let context = cached(rig, folder.path());
        let logs = || -> Outcome<_> {
            let (mut alone, mut importer, mut exporter) = (
                rig.program_in(&context, "basic")?,
                rig.program_in(&context, "importer")?,
                rig.program_in(&context, "exporter")?,
            );
            if rig.backend == Backend::Cuda {
                alone.set_options(context.devices(), &BuildOptions::new().raw("--verbose"))?;
            }
            alone.build()?;
            if rig.backend == Backend::LevelZero {
                Program::link_dynamically(&mut [&mut importer, &mut exporter])?;
            }
            // A dynamic link's own lines hold addresses, which differ each time.
            Ok((alone.log(rig.first())?.clone(), exporter.log(rig.first())?.info.lines().count()))
        };
        assert_eq!(logs()?, logs()?);
        Ok(())
    });
}

#[test]
fn a_folder_that_cannot_be_written_only_costs_time() {
    on_each_backend(|rig| work(rig, &tempfile::NamedTempFile::new()?.path().join("below a file")));
}

#[test]
fn sixteen_processes_race_on_a_cold_cache_while_some_are_killed() {
    const FOLDER: &str = "KERNPAK_TEST_FOLDER";
    if let Some(role) = process::role() {
        let folder = PathBuf::from(std::env::var_os(FOLDER).expect("the parent's folder"));
        if role == "victim" {
            let watched = folder.clone();
            thread::spawn(move || {
                while files(&watched).is_empty() {
                    thread::sleep(Duration::from_micros(200));
                }
                std::process::Command::new("sh").args(["-c", "kill -9 $PPID"]).status()
            });
        }
        on_each_backend(|rig| work(rig, &folder));
        if role == "victim" {
            loop {
                thread::park();
            }
        }
        return;
    }
    let (folder, name) = (tempfile::tempdir().unwrap(), thread::current().name().unwrap().to_owned());
    let variables = [(FOLDER, folder.path().to_str().unwrap())];
    thread::scope(|scope| {
        for role in ["racer", "racer", "racer", "victim"].repeat(4) {
            let child = move || {
                let ended = process::rerun(role, &variables).unwrap();
                assert_eq!(ended.status.code(), (role == "racer").then_some(0), "{ended}");
            };
            thread::Builder::new().name(name.clone()).spawn_scoped(scope, child).unwrap();
        }
    });
    let count = entries(folder.path()).unwrap();
    on_each_backend(|rig| work(rig, folder.path()));
    assert_eq!(entries(folder.path()).unwrap(), count);
}
