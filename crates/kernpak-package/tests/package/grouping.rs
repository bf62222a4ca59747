//! Which images are compressed together, and writing on several threads.

use std::sync::{Arc, Mutex};

use kernpak_package::{Compression, ImageId, Package, PackageBuilder};

use super::file::{add_with_image, noise};

/// `families` images of noise, three times over with a byte changed. Their names put no two of a family together.
fn scattered(families: u8, bytes: usize) -> (PackageBuilder, Vec<ImageId>) {
    let (mut builder, mut ids) = (PackageBuilder::new(), Vec::new());
    for (copy, family) in (0..3).flat_map(|copy| (0..families).map(move |family| (copy, family))) {
        let mut image = noise(family, bytes);
        image[copy * 100] ^= 1;
        ids.push(add_with_image(&mut builder, &format!("k{copy}_{family:03}"), image));
    }
    builder.compression(Compression::Fast);
    (builder, ids)
}

#[test]
fn images_that_are_alike_share_a_group_wherever_they_come() {
    // Neither would fit in one group.
    for (families, bytes) in [(200, 10_000), (12, 1_000_000)] {
        let stored = scattered(families, bytes).0.to_bytes().unwrap();
        let distinct = usize::from(families) * bytes;
        assert!((distinct..distinct * 11 / 10).contains(&stored.len()), "{} for {distinct}", stored.len());
        Package::from_bytes(stored).unwrap().verify().unwrap();
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_threads_and_progress_reaches_its_end() {
    let (mut builder, _) = scattered(250, 10_000);
    let alone = builder.threads(1.try_into().unwrap()).to_bytes().unwrap();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&reports);
    builder
        .threads(7.try_into().unwrap())
        .on_progress(move |done, total| seen.lock().unwrap().push((done, total)));
    assert!(builder.to_bytes().unwrap() == alone);
    let reports = reports.lock().unwrap();
    assert_eq!((reports[0], reports[reports.len() - 1]), ((0, 7_500_000), (7_500_000, 7_500_000)));
    // Each step is a group, which for small images is small.
    assert!(reports.windows(2).all(|pair| (1..=2 << 20).contains(&(pair[1].0 - pair[0].0))), "{reports:?}");
}

#[test]
fn many_images_are_read_once_each() {
    let (builder, mut ids) = scattered(100, 10_000);
    let package = Package::from_bytes(builder.to_bytes().unwrap()).unwrap();
    let images = package.images(ids.iter().chain(&ids).copied()).unwrap();
    let mut read: Vec<_> = images.map(|image| ImageId::of(&image.unwrap())).collect();
    read.sort();
    ids.sort();
    assert_eq!(read, ids);
    assert!(package.images([ImageId::of(b"other")]).is_err());
}
