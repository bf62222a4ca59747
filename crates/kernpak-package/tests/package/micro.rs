//! Protocols, tiles, the stored microkernel and the catalog.

use std::collections::BTreeMap;

use kernpak_package::micro::{
    Catalog, Form, Gmdid, Interface, Microkernel, Protocol, Query, Registers, Tile,
};
use kernpak_package::{Code, DType, Entry, Format, ImageId, Package, PackageBuilder, Profile};

fn try_gemm(options: &[&str], rows: i64) -> Result<Interface, String> {
    let protocol = Protocol::gemm();
    let settings = protocol
        .settings
        .iter()
        .map(|name| (name.clone(), if name == "sg_tile_m" { rows } else { 8 }))
        .collect();
    let types =
        [("a", DType::F16), ("b", DType::F16), ("c", DType::F32)].map(|(name, dtype)| (name.into(), dtype));
    let options = options.iter().map(|option| option.to_string()).collect();
    Interface::new(protocol, options, &types.into(), settings, 32).map_err(|error| error.message)
}

fn gemm(rows: i64) -> Interface {
    try_gemm(&[], rows).unwrap()
}

fn tile(shape: &[u32], block: &[u32], holds: &[&str]) -> Tile {
    let mut tile = Tile::new(shape.into());
    (tile.block, tile.holds) = (block.into(), holds.iter().map(|text| text.parse().unwrap()).collect());
    tile
}

/// Its image is its name.
fn microkernel(name: &str, rows: i64, target: &str) -> Microkernel {
    let mut microkernel = Microkernel::new(name, gemm(rows));
    let format =
        [("sm", Format::Ptx), ("dg2", Format::Xe)].into_iter().find(|(start, _)| target.starts_with(start));
    let format = format.map_or(Format::Spirv, |(_, format)| format);
    microkernel.code.push(Code::new(
        ImageId::of(name.as_bytes()),
        format,
        target.parse().unwrap(),
        Entry::new("f"),
    ));
    microkernel
}

fn package(microkernels: impl IntoIterator<Item = Microkernel>) -> Package {
    let mut builder = PackageBuilder::new();
    for microkernel in microkernels {
        builder.add_image(microkernel.name.clone().into());
        builder.add_microkernel(microkernel).unwrap();
    }
    Package::from_bytes(builder.to_bytes().unwrap()).unwrap()
}

#[test]
fn the_work_of_checking_tiles_has_a_limit() {
    let with_tiles = |count| {
        let (mut protocol, mut param) = (Protocol::new("many", 1), Protocol::gemm().params.remove(0));
        (param.form, param.dtype, param.when) = (Form::Tile, Some(DType::F32), None);
        param.shape = vec![(1 << 17).into()];
        for number in 0..count {
            param.name = format!("t{number}");
            protocol.params.push(param.clone());
        }
        Interface::new(protocol, [].into(), &[].into(), [].into(), 32).map_err(|error| error.message)
    };
    assert_eq!(with_tiles(4).unwrap().args.len(), 4);
    assert_eq!(with_tiles(2000).unwrap_err(), "the tiles have more than 524288 elements in all");
    let long = tile(&[32], &[32], &[&format!("lane{}", " + 0000000".repeat(150))]);
    assert!(long.placement(32, &[].into()).unwrap_err().message.ends_with("at most 1024 bytes"));
}

#[test]
fn options_decide_the_arguments_of_gemm() {
    let protocol = Protocol::gemm();
    let with = |options: &[&str]| {
        let params =
            protocol.params_with(&options.iter().map(|option| option.to_string()).collect()).unwrap();
        params
            .iter()
            .map(|param| format!("{} {} {}", param.direction, param.form, param.name))
            .collect::<Vec<_>>()
    };
    let (plain, all) = (with(&[]), with(&protocol.options.iter().map(String::as_str).collect::<Vec<_>>()));
    assert_eq!((plain.len(), &plain[0][..], &plain[4][..]), (13, "in global a", "out tile c"));
    assert_eq!((all.len(), &all[2][..], &all[4][..]), (21, "in local b", "inout tile c"));
    assert_eq!(with(&["offsetB"])[13..], ["in global b_offset", "in scalar ldbq"]);
    assert!(
        try_gemm(&["addToD"], 4)
            .unwrap_err()
            .starts_with("gemm v1 has no option `addToD`; it has `localA`, ")
    );
    assert_eq!(try_gemm(&["slmPtr"], 4).unwrap_err(), "gemm v1 leaves the type of `slm` to the microkernel");
}

#[test]
fn a_missing_setting_lists_those_that_there_are() {
    assert_eq!(gemm(4).setting("sg_tile_m"), Ok(4));
    let message = gemm(4).setting("tile").unwrap_err().message;
    assert!(
        message.starts_with("there is no setting `tile`; there are `a_k_major`, `b_k_major`, `sg_per_wg_k`"),
        "{message}"
    );
}

#[test]
fn by_default_blocks_and_their_elements_go_first_dimension_fastest() {
    let tile = tile(&[4, 2], &[2, 2], &[]);
    assert_eq!((tile.elements(), tile.block_elements(), tile.blocks()), (8, 4, 2));
    assert_eq!(tile.placement(2, &BTreeMap::new()).unwrap(), [[0, 1, 4, 5], [2, 3, 6, 7]].concat());
    assert_eq!(
        self::tile(&[2, 4, 6, 8], &[1, 2, 3, 4], &[]).placement(16, &BTreeMap::new()).unwrap().len(),
        384
    );
}

#[test]
fn a_layout_must_hold_each_element_once() {
    for (tile, problem) in [
        (tile(&[4], &[4], &["lane"]), "lane 0 at 0 and lane 0 at 1 hold the same element"),
        (tile(&[4], &[4], &["lane + 3 * index"]), "lane 1 at 1 has coordinate 4, in a dimension of 4"),
        (tile(&[4], &[4], &["(lane - 1) % 4"]), "negative or too large"),
        (tile(&[4], &[4], &["1 / lane"]), "divides by zero"),
        (tile(&[4], &[4], &["min(lane, 1)"]), "takes only integers and the operators"),
        (tile(&[4], &[4], &["thread"]), "`thread`, which is not `lane`, `index` or a setting"),
        (tile(&[4], &[3], &[]), "blocks of [3] do not divide a tile of [4]"),
        (tile(&[4], &[0], &[]), "do not divide"),
        (tile(&[3], &[3], &[]), "2 lanes cannot share"),
        (tile(&[2; 5], &[1; 5], &[]), "1 to 4 dimensions"),
        (tile(&[u32::MAX; 4], &[1; 4], &[]), "1 to 131072 elements"),
    ] {
        let message = tile.placement(2, &BTreeMap::new()).unwrap_err().message;
        assert!(message.contains(problem), "{message}");
    }
}

#[test]
fn the_symbol_changes_with_all_that_a_host_sees_and_nothing_else() {
    // Compiled hosts have it, so it can never change.
    let symbol = gemm(4).symbol();
    assert_eq!(symbol, "kernpak_micro_gemm_v1_52729a31bccc_e24759b462e2");
    let held = |holds: [&str; 2]| {
        let mut interface = gemm(4);
        interface.args[4].tile = Some(tile(&[4, 8], &[4, 8], &holds));
        interface.difference(&symbol)
    };
    assert_eq!(held(["lane & 3", "lane >> 2"]), None);
    assert_eq!(held(["lane / 8", "lane % 8"]).unwrap(), "has other options, types or tiles");
    let (mut tuned, mut later) = (gemm(4), gemm(4));
    tuned.settings.insert("stages".into(), 3);
    later.protocol.version = 2;
    assert_eq!(tuned.difference(&symbol).unwrap(), "has other settings");
    assert_eq!(later.difference(&symbol).unwrap(), "is of another protocol, gemm v2");
}

#[test]
fn a_microkernel_comes_back_whole_with_an_id_from_its_content() {
    let mut stored = microkernel("dpas", 4, "dg2");
    stored.locations.insert("c".into(), vec![Registers { offset: 64, bytes: 128 }]);
    stored.clobbers.push(Registers { offset: 256, bytes: 32 });
    (stored.provider, stored.requirements.gmdid) = (Some("us".into()), Some(Gmdid::from_bits(0x030d_c008)));
    let package = package([stored.clone()]);
    package.verify().unwrap();
    assert_eq!(package.microkernel("dpas").unwrap(), stored);
    assert_eq!(stored.requirements.gmdid, "12.55.8".parse().ok());
    assert!(
        package
            .microkernel("dpa")
            .unwrap_err()
            .to_string()
            .ends_with("no microkernel `dpa`; did you mean `dpas`?")
    );

    let (mut renamed, mut moved) = (stored.clone(), stored.clone());
    (renamed.name, moved.clobbers[0].offset) = ("other".into(), 288);
    assert_eq!(renamed.id(), stored.id());
    assert_ne!(moved.id(), stored.id());
    moved.locations.insert("k".into(), vec![Registers { offset: 188, bytes: 4 }]);
    assert_eq!(
        moved.validate().unwrap_err().message,
        "microkernel `dpas`: the registers of `c` and `k` clash at byte 188"
    );
}

#[test]
fn a_catalog_picks_the_best_and_explains_each_rejection() {
    let (mut matrix, mut catalog) = (microkernel("matrix", 8, "vulkan1.2"), Catalog::new());
    matrix.code[0].entry.needs.features.insert("CooperativeMatrixKHR".into());
    matrix.requirements.systolic = true;
    let first = [
        microkernel("any", 8, "vulkan1.2"),
        microkernel("old", 8, "sm_75"),
        microkernel("small", 4, "sm_80"),
    ];
    catalog.add(&package(first)).unwrap();
    catalog.add(&package([matrix, microkernel("new", 8, "sm_80"), microkernel("next", 8, "sm_90")])).unwrap();
    let on = |target: &str, constraint: &str| {
        let mut query = Query::new();
        query.device = Some(Profile::of_target(target.parse().unwrap(), None));
        query.constraints.push(constraint.parse().unwrap());
        query
    };
    let picked =
        |query: &Query| catalog.select(query).map(|best| String::from_utf8(best.image().unwrap()).unwrap());
    assert_eq!(picked(&on("sm_86", "sg_tile_m > 4")).unwrap(), "new");
    assert_eq!(picked(&on("sm_75", "true")).unwrap(), "old");
    let mut query = on("vulkan1.3", "true");
    assert_eq!(picked(&query).unwrap(), "matrix");
    query.device.as_mut().unwrap().features = Some([].into());
    assert_eq!(picked(&query).unwrap(), "any");
    assert_eq!(
        picked(&on("sm_70", "subgroup_size == 32 && sg_tile_m > 4")).unwrap_err().message,
        "no microkernel fits on sm_70
  any (vulkan1.2 spirv) is for the vulkan back end
  old (sm_75 ptx) needs compute capability 7.5 or later
  small (sm_80 ptx) fails `sg_tile_m > 4`: sg_tile_m is 4
  matrix (vulkan1.2 spirv) is for the vulkan back end
  new (sm_80 ptx) needs compute capability 8.0 or later
  next (sm_90 ptx) needs compute capability 9.0 or later"
    );
    let reason = |change: fn(&mut Query)| {
        let mut query = Query::new();
        change(&mut query);
        catalog.judge(&query).1[0].reason.clone()
    };
    assert_eq!(reason(|query| query.version = Some(2)), "is of another protocol, gemm v1");
    assert_eq!(
        reason(|query| query.options = Some(["addToC".into()].into())),
        "has the options none, not `addToC`"
    );
    assert_eq!(reason(|query| query.types = [("a".into(), DType::BF16)].into()), "has f16 for `a`, not bf16");
    assert!(
        reason(|query| query.constraints = vec!["depth > 1".parse().unwrap()])
            .starts_with("there is no setting `depth`; there are")
    );
}
