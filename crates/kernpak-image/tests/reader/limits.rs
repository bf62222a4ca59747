//! Small files that stand for huge ones.

use ::spirv::Op;
use kernpak_image::read;

use crate::{assert_contains, error, fixture, image, intel, sample};

const SECTION_HEADER: usize = 64;
const SYMBOL: usize = 24;

fn get(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes[at..at + size].iter().rev().fold(0, |value, byte| value << 8 | usize::from(*byte))
}

fn set(bytes: &mut [u8], at: usize, size: usize, value: usize) {
    bytes[at..at + size].copy_from_slice(&value.to_le_bytes()[..size]);
}

/// A fatbin of that many members, each of which truly expands to `bytes` of PTX.
fn bomb(members: usize, bytes: usize) -> Vec<u8> {
    let mut text = b".version 8.0 .target sm_80".to_vec();
    text.resize(bytes, b' ');
    let (payload, mut header) = (zstd::encode_all(&text[..], 1).unwrap(), [0; 64]);
    let fields =
        [(0, 1), (4, 64), (8, payload.len()), (16, payload.len()), (28, 80), (40, 0x8000), (56, bytes)];
    fields.into_iter().for_each(|(at, value)| set(&mut header, at, 4, value));
    let body = [&header[..], &payload].concat().repeat(members);
    [b"\x50\xed\x55\xba\x01\0\x10\0", &(body.len() as u64).to_le_bytes(), &body[..]].concat()
}

/// The section headers of an ELF file.
fn headers(elf: &[u8]) -> Vec<Vec<u8>> {
    elf[get(elf, 40, 8)..].chunks(SECTION_HEADER).take(get(elf, 60, 2)).map(Vec::from).collect()
}

fn position(elf: &[u8], name: &str) -> usize {
    let (all, name) = (headers(elf), format!("{name}\0"));
    let names = &elf[get(&all[get(elf, 62, 2)], 24, 8)..];
    all.iter().position(|header| names[get(header, 0, 4)..].starts_with(name.as_bytes())).unwrap()
}

fn data<'a>(elf: &'a [u8], name: &str) -> &'a [u8] {
    let header = &headers(elf)[position(elf, name)];
    &elf[get(header, 24, 8)..][..get(header, 32, 8)]
}

/// `elf` with other data in that section, and `copies` more headers for it.
fn with_section(elf: &[u8], name: &str, data: &[u8], copies: usize) -> Vec<u8> {
    let (mut all, index, mut elf) = (headers(elf), position(elf, name), elf.to_vec());
    elf.resize(elf.len().next_multiple_of(8), 0);
    set(&mut all[index], 24, 8, elf.len());
    set(&mut all[index], 32, 8, data.len());
    all.extend(vec![all[index].clone(); copies]);
    elf.extend(data);
    let table = elf.len().next_multiple_of(8);
    elf.resize(table, 0);
    set(&mut elf, 40, 8, table);
    set(&mut elf, 60, 2, all.len());
    [elf, all.concat()].concat()
}

#[test]
fn what_a_file_expands_to_is_summed_before_any_is_decompressed() {
    assert_eq!(read(&bomb(2, 1 << 20)).unwrap()[0].images.len(), 2);
    let (one, host) = (bomb(1, 1 << 20), sample("libkernels.so"));
    for mut file in [bomb(2000, 1 << 20), one.repeat(2000), with_section(&host, ".nv_fatbin", &one, 2000)] {
        // If the first member were decompressed, its damage would be the error.
        let first = file.windows(one.len() - 80).position(|bytes| *bytes == one[80..]).unwrap();
        file[first] = 0;
        let limit = (128 << 20) + 64 * file.len();
        assert_contains(&error(&file), &format!("claims to expand to takes more than {limit} bytes"));
    }
}

#[test]
fn sections_may_overlap_only_a_little() {
    let (host, cubin) = (sample("libkernels.so"), sample("kernels.sm_80.cubin"));
    for file in [
        with_section(&host, ".nv_fatbin", &sample("kernels.plain.fatbin"), 9000),
        with_section(&cubin, ".text.saxpy", &[0; 1 << 16], 100),
        with_section(&intel("saxpy.dg2.zebin"), ".text.saxpy", &[0; 1 << 16], 100),
    ] {
        assert_contains(&error(&file), "reading its overlapping sections takes more than");
    }
}

#[test]
fn names_may_overlap_only_a_little() {
    for elf in [sample("kernels.sm_80.cubin"), intel("saxpy.dg2.zebin")] {
        let (mut names, mut symbols) = (data(&elf, ".strtab").to_vec(), data(&elf, ".symtab").to_vec());
        for start in names.len()..names.len() + 20_000 {
            // An undefined global, whose name is the end of a long one.
            let mut symbol = [0; SYMBOL];
            set(&mut symbol, 0, 5, 0x10 << 32 | start);
            symbols.extend(symbol);
        }
        names.extend([b'x'; 200_000].iter().chain(&[0]));
        let elf = with_section(&with_section(&elf, ".strtab", &names, 0), ".symtab", &symbols, 0);
        assert_contains(&error(&elf), "reading its overlapping names takes more than");
    }
}

#[test]
fn a_zebin_lists_each_kernel_once() {
    let zebin = intel("saxpy.dg2.zebin");
    let info = format!("version: '1.8'\nkernels:\n{}", "  - name: saxpy\n    execution_env:\n".repeat(2));
    assert_contains(&error(&with_section(&zebin, ".ze_info", info.as_bytes(), 0)), "`saxpy` again");
}

#[test]
fn what_every_kernel_repeats_has_a_limit() {
    let name = "x".repeat(1 << 20);
    let kernels: String = (0..2000).map(|number| format!(".entry k{number}() {{}}\n")).collect();
    let ptx = format!(".version 8.0 .target sm_80 .const .b32 kernpak_constant_1_{name};\n{kernels}");
    assert_contains(&error(ptx.as_bytes()), "describing its kernels takes more than");
}

#[test]
fn ptx_nests_256_deep() {
    let nested =
        |depth| format!(".version 8.0 .target sm_80 .entry k() {}{}", "{".repeat(depth), "}".repeat(depth));
    assert_eq!(image(nested(256).as_bytes()).entries.len(), 1);
    assert_contains(&error(nested(257).as_bytes()), "at most 256 levels");
}

/// `module` with more instructions after its first `op`. `new` makes them from that one's operands.
fn with_inserted(module: &[u8], op: Op, new: impl Fn(&[u32]) -> Vec<Vec<u32>>) -> Vec<u8> {
    let mut words: Vec<_> = module.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let mut at = 5;
    while words[at] & 0xffff != op as u32 {
        at += words[at] as usize >> 16;
    }
    let end = at + (words[at] as usize >> 16);
    let mut new = new(&words[at + 1..end]);
    new.iter_mut().for_each(|inst| inst[0] |= (inst.len() as u32) << 16);
    words.splice(end..end, new.concat());
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn with_entries(module: &[u8], count: u32) -> Vec<u8> {
    with_inserted(module, Op::EntryPoint, |first| {
        let name =
            |number: u32| u32::from_le_bytes([0, 4, 8, 12].map(|bit| b'a' + (number >> bit & 15) as u8));
        (0..count).map(|number| vec![Op::EntryPoint as u32, first[0], first[1], name(number), 0]).collect()
    })
}

#[test]
fn entry_points_times_what_each_goes_through_has_a_limit() {
    for module in [fixture("spirv/blocks.spv"), intel("saxpy.spv")] {
        assert_eq!(image(&with_entries(&module, 50)).entries.len(), 51);
        let long = with_inserted(&module, Op::Label, |_| vec![vec![Op::Nop as u32]; 20_000]);
        for file in [with_entries(&module, 30_000), with_entries(&long, 2000)] {
            assert_contains(&error(&file), "following the code of each kernel takes more than");
        }
    }
}

#[test]
fn a_debug_name_of_1_kib_is_passed_over() {
    let module = fixture("spirv/blocks.stripped.spv");
    let longest = |words: usize| {
        let named = with_inserted(&module, Op::Variable, |variable| {
            vec![[&[Op::Name as u32, variable[1]][..], &vec![0x7878_7878; words], &[0]].concat()]
        });
        image(&named).entries[0].slots.iter().filter_map(|slot| slot.name.as_ref().map(String::len)).max()
    };
    assert_eq!([longest(255), longest(256)], [Some(1020), None]);
}
