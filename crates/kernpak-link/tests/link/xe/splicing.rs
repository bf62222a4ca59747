//! What splicing repairs, and what it refuses.

use super::*;
use crate::mutation::{Random, rounds};
use crate::{fixture, text, tool};

const ADDING: &str = "add_attributes kernel void host(global add_t_element *out, add_x_element x) {
  add_t_type t = {{out[add_lane], x}};
  add(x, &t);
  out[add_lane] = t.x[0] + t.x[1];
}";

fn branching() -> String {
    text(fixture("xe/branching.cl"))
}

fn find(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

fn has(bytes: &[u8], part: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(part)
}

fn is_label(word: &str) -> bool {
    word.strip_prefix('L').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The lines outside the calls, with each label numbered by its place among them. A call goes from a line that is
/// `first` up to the `count`th that has `last`.
fn outside_calls(listing: &[String], first: impl Fn(usize) -> bool, last: &str, count: usize) -> Vec<String> {
    let (mut lines, mut left) = (Vec::new(), 0);
    for (at, line) in listing.iter().enumerate() {
        match left {
            0 if first(at) => {
                lines.push("call");
                left = count;
            }
            0 => lines.push(line),
            _ => {}
        }
        left -= usize::from(left > 0 && line.contains(last));
    }
    let word = |word: &str| match lines
        .iter()
        .position(|line| line.strip_suffix(':') == Some(word.trim_end_matches(':')))
    {
        Some(place) => format!("label{place}"),
        None => {
            assert!(!is_label(word), "{word} is within a call");
            word.into()
        }
    };
    lines.iter().map(|line| line.split(' ').map(word).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn every_branch_stays_on_its_target() {
    if lacks_tools() {
        return;
    }
    let gemm = scanned(gemm(), GEMM);
    let host = compile(&branching(), &[&gemm]);
    let (before, after) = (disassemble(&host, "dg2"), disassemble(&fuse(&host, &[&gemm]).unwrap(), "dg2"));
    assert_eq!(after.iter().filter(|line| line.contains("dpas.8x8")).count(), 4);

    // The frame has 64 registers and two spare ones. The splice settles twice at each end.
    let old = outside_calls(&before, |at| before[at].contains("0x6B70C0DE"), " 0x6B70B0", 66);
    let starts = |at: usize| after.get(at + 1).is_some_and(|line| line == "(W) sync.allrd null");
    let new = outside_calls(&after, starts, "(W) sync.nop null {A@1}", 4);
    assert_eq!(new, old);

    let calls: Vec<_> = (0..old.len()).filter(|at| old[*at] == "call").collect();
    let jumps = old.iter().enumerate().flat_map(|(at, line)| {
        line.split(' ')
            .skip(1)
            .filter_map(move |word| Some((at, word.strip_prefix("label")?.parse::<usize>().ok()?)))
    });
    let jumps: Vec<_> = jumps.collect();
    assert_eq!(calls.len(), 2);
    assert!(jumps.iter().any(|&(from, to)| from < calls[0] && to > calls[1]), "none goes forward: {jumps:?}");
    assert!(jumps.iter().any(|&(from, to)| from > calls[1] && to < calls[0]), "none goes back: {jumps:?}");
}

#[test]
fn the_import_and_the_spirv_go_and_the_driver_is_told_of_dpas_and_barriers() {
    if lacks_tools() {
        return;
    }
    let mut gemm = scanned(gemm(), GEMM);
    gemm.0.requirements.barriers = 1;
    let host = compile(&branching(), &[&gemm]);
    assert_eq!(micro::markers(&host).unwrap(), [gemm.0.interface.symbol()]);
    let fused = fuse(&host, &[&gemm]).unwrap();
    assert_eq!(fused, fuse(&host, &[&gemm]).unwrap());
    let image = kernpak_image::read(&fused).unwrap().remove(0).images.remove(0);
    assert_eq!((image.imports.len(), &*image.entries[0].entry.name), (0, "host"));
    for key in ["has_dpas: true", "barrier_count: 1"] {
        assert_eq!((has(&host, key), has(&fused, key)), (false, true), "{key}");
    }
    assert_eq!([&host, &fused].map(|zebin| has(zebin, "OpenCL.std")), [true, false]);
    assert!(has(&tool("ocloc validate -file in", &fused), "Binary is VALID"));
    assert_refused(fuse(&fused, &[&gemm]), "is fused already");
}

/// A zebin's first section is the code of its first kernel.
fn code(zebin: &[u8]) -> &[u8] {
    let word = |at: usize| u64::from_le_bytes(zebin[at..at + 8].try_into().unwrap()) as usize;
    &zebin[word(word(40) + 64 + 24)..][..word(word(40) + 64 + 32)]
}

#[test]
fn relocations_and_symbols_move_with_the_code() {
    if lacks_tools() {
        return;
    }
    let (gemm, add) = (scanned(gemm(), GEMM), scanned(add(), ADD));
    let source = "constant float table[4] = {1, 2, 3, 5};
      gemm_attributes kernel void host(global float *out, global const half *a, int k) {
        gemm_c_type c;
        gemm(a, k, a, k, &c, 16, 8, k, 0, 0, 0, 0, 0);
        add_t_type t = {{c.x[0], c.x[1]}};
        add(2, &t);
        out[gemm_lane] = t.x[0] + table[(int)t.x[1] & 3];
      }";
    let mut host = compile(source, &[&gemm, &add]);
    let rows = |zebin: &[u8], flag: &str, name: &str| -> Vec<Vec<String>> {
        let listing = text(tool(&format!("readelf -W {flag} in"), zebin));
        let rows = listing.lines().filter(|line| line.ends_with(name));
        rows.map(|line| line.split_whitespace().map(String::from).collect()).collect()
    };
    let offsets = |zebin: &[u8]| -> Vec<usize> {
        rows(zebin, "-r", " table").iter().map(|row| usize::from_str_radix(&row[0], 16).unwrap()).collect()
    };
    // This compiler puts every relocation at the top, so one is pointed at the last instruction.
    let size = |zebin: &[u8]| rows(zebin, "-s", " host")[0][2].parse::<usize>().unwrap();
    let (early, late) = (offsets(&host)[0], size(&host) - 4);
    let kind = u64::from_str_radix(&rows(&host, "-r", " table")[0][1], 16).unwrap();
    let record = find(&host, &[early as u64, kind].map(u64::to_le_bytes).concat());
    host[record..record + 8].copy_from_slice(&(late as u64).to_le_bytes());

    let fused = fuse(&host, &[&gemm, &add]).unwrap();
    let growth = code(&fused).len() as isize - code(&host).len() as isize;
    assert_ne!(growth, 0);
    assert_eq!(size(&fused), size(&host).strict_add_signed(growth));
    assert_eq!(offsets(&fused)[0], late.strict_add_signed(growth));
    for (old, new) in offsets(&host).into_iter().zip(offsets(&fused)) {
        assert_eq!(code(&host)[old - 12..old + 4], code(&fused)[new - 12..new + 4]);
    }
    assert!(!has(&tool("readelf -Wrs in", &fused), "kernpak_micro"));
}

#[test]
fn other_products_widths_and_types_splice() {
    if lacks_tools() {
        return;
    }
    for (product, lanes, register_bytes, dtype, name) in [
        ("tgllp", 8, 32, DType::F32, "f"),
        ("tgllp", 16, 32, DType::F16, "hf"),
        ("dg2", 16, 32, DType::I32, "d"),
        ("dg2", 8, 32, DType::U8, "ub"),
        ("pvc", 16, 64, DType::F32, "f"),
    ] {
        let source = format!("(W) add (1|M0) r10.0<1>:{name} r10.0<0;1,0>:{name} r1.0<0;1,0>:{name}");
        let add = try_scan(small(lanes, register_bytes, dtype), &source, product).unwrap();
        let listing = disassemble(&fuse(&compile(ADDING, &[&add]), &[&add]).unwrap(), product);
        let first = listing.iter().position(|line| line == "(W) sync.allwr null").unwrap();
        let spliced = &listing[first + 2];
        assert!(spliced.starts_with("(W) add (1|M0)") && spliced.ends_with(name), "{product}: {spliced}");
        assert!(listing.iter().all(|line| !line.contains("0x6B70")), "{product}");
    }
}

#[test]
fn every_form_of_argument_splices_in_a_large_register_file() {
    if lacks_tools() {
        return;
    }
    let mut protocol = add().interface.protocol;
    protocol.params[0].dtype = Some(DType::I64);
    protocol.params[1].direction = Direction::In;
    protocol.params.push(Parameter::new("to", Direction::Out, Form::Global, Some(DType::F32)));
    protocol.params.push(Parameter::new("from", Direction::In, Form::Local, Some(DType::F32)));
    let interface = Interface::new(protocol, [].into(), &BTreeMap::new(), BTreeMap::new(), 8).unwrap();
    let mut store = Microkernel::new("store", interface);
    let runs = [
        ("to", vec![run(32, 8)]),
        ("x", vec![run(40, 8)]),
        ("from", vec![run(48, 4)]),
        ("t", vec![run(200 * 32, 32), run(10 * 32, 32)]),
    ];
    store.locations = runs.map(|(name, runs)| (name.into(), runs)).into();
    let store = scanned(store, "(W) send.ugm (1|M0) null r1 r200:1 0x0 0x0200C584 {$0}");
    let source = "store_attributes kernel void host(global float *out, long x) {
      local float shared[8];
      store_t_type t = {{store_lane, 1}};
      store(x, &t, out, shared + 1);
    }";
    for option in ["", "-g"] {
        let options = format!("-cl-std=CL2.0 -ze-opt-large-register-file {option}");
        let host = ocloc("dg2", &with_shim(source, &shim(&[&store])), &[], &options);
        let fused = fuse(&host, &[&store]).expect(option);
        assert_eq!(disassemble(&fused, "dg2").iter().filter(|line| line.contains("0x0200C584")).count(), 1);
        assert!(
            has(&fused, "has_no_stateless_write: false") && !has(&tool("readelf -WS in", &fused), ".debug")
        );
    }
}

#[test]
fn a_host_that_does_not_suit_is_refused() {
    if lacks_tools() {
        return;
    }
    let good = scanned(add(), ADD);
    let host = compile(ADDING, &[&good]);
    let with_scratch = scanned(add(), "(W) mov (8|M0) r200.0<1>:ud 0:uw");
    assert_refused(fuse(&host, &[&with_scratch]), "compiled with the shim of one that has other registers");
    assert_refused(
        fuse(&compile(ADDING, &[&with_scratch]), &[&with_scratch]),
        "needs 201 registers, but the kernel has 128",
    );
    let mut understated = with_scratch.clone();
    understated.0.clobbers.clear();
    assert_refused(fuse(&host, &[&understated]), "registers that its clobbers leave out");
    assert_refused(fuse(&host, &[&try_scan(add(), ADD, "tgllp").unwrap()]), "does not go in a dg2");

    let symbol = good.0.interface.symbol();
    let unmarked = format!(
        "extern global const uint {symbol}; kernel void host(global uint *out) {{ *out = {symbol}; }}"
    );
    assert_refused(
        fuse(&ocloc("dg2", unmarked.as_bytes(), &[], "-cl-std=CL2.0"), &[&good]),
        "its code has no marker",
    );
    let wide = ADDING.replace("add_attributes", "__attribute__((intel_reqd_sub_group_size(16)))");
    let two_kernels = format!("{wide} kernel void other(global int *out) {{ *out = 0; }}");
    assert_refused(
        fuse(&compile(&two_kernels, &[&good]), &[&good]),
        "needs subgroups of 8, but the kernel has 16",
    );

    // Later compilers add a note with the GMDID. Here it takes the place of the note of the core family.
    let (mut noted, mut particular) = (host.clone(), good.clone());
    let note = find(&noted, b"\x02\0\0\0IntelGT\0");
    noted[note] = 6;
    noted[note + 12..note + 16].copy_from_slice(&(12_u32 << 22 | 56 << 14 | 5).to_le_bytes());
    particular.0.requirements.gmdid = "12.55.8".parse().ok();
    assert_refused(fuse(&noted, &[&particular]), "for the GMDID 12.55.8, but the host is for 12.56.5");
    particular.0.requirements.gmdid = "12.56.0".parse().ok();
    fuse(&noted, &[&particular]).unwrap();
}

#[test]
fn a_frame_that_the_compiler_had_no_room_for_is_refused() {
    if lacks_tools() {
        return;
    }
    let mut greedy = add();
    greedy.clobbers = vec![run(32, 59 * 32), run(61 * 32, 67 * 32)];
    let greedy = scanned(greedy, ADD);
    assert_refused(fuse(&compile(ADDING, &[&greedy]), &[&greedy]), "the host has too few registers");
}

#[test]
fn registers_that_clash_in_the_host_are_refused() {
    if lacks_tools() {
        return;
    }
    let add = scanned(add(), ADD);
    let host = compile(ADDING, &[&add]);
    let mark = |tag: u32| find(&host, &tag.to_le_bytes()) - 12;
    let moved = |tag: u32, register: u8| {
        let source = format!("(W) xor (8|M0) r{register}.0<1>:ud r{register}.0<1;1,0>:ud {tag:#x}:ud");
        let mut host = host.clone();
        host[mark(tag)..][..16].copy_from_slice(&micro::assemble_xe(&source, target("dg2")).unwrap());
        fuse(&host, &[&add])
    };
    // The destination's number is the last byte of an instruction's first half.
    let taken = host[mark(0x6b70_a000) + 7];
    assert_refused(moved(0x6b70_a002, 0), "clash with r0");
    assert_refused(moved(0x6b70_a002, taken), &format!("two of its ranges clash in r{taken}"));
    assert_refused(moved(0x6b70_a002, 120), "split or moved a range");

    let mut reading = host.clone();
    let last = (0..6).map(|at| mark(0x6b70_b000 + at)).max().unwrap();
    let size = if host[last + 19] & 0x20 == 0 { "" } else { "{Compacted}" };
    let reader = format!("mov (8|M0) r20.0<1>:f acc0.0<1;1,0>:f {size}");
    let reader = micro::assemble_xe(&reader, target("dg2")).unwrap();
    reading[last + 16..][..reader.len()].copy_from_slice(&reader);
    let accumulating = scanned(super::add(), &format!("{ADD}(W) mov (8|M0) acc0.0<1>:f 0.0:f"));
    assert_refused(fuse(&reading, &[&accumulating]), "where the host keeps a value");
}

#[test]
fn damaged_code_and_hosts_never_panic() {
    if lacks_tools() {
        return;
    }
    let (gemm, add, mut random) = (scanned(gemm(), GEMM), scanned(add(), ADD), Random(3));
    let clean = compile(ADDING, &[&add]);
    let (mut scans, mut fusions) = (0, 0);
    for _ in 0..rounds() {
        let (mut bytes, mut host) = (gemm.1.clone(), clean.clone());
        random.damage(&mut bytes, 8);
        random.damage(&mut host, 8);
        scans += usize::from(
            micro::scan(&mut super::gemm(), Source::Xe { bytes: &bytes, target: target("dg2") }).is_ok(),
        );
        fusions += usize::from(fuse(&host, &[&add]).is_ok());
    }
    assert!(
        [scans, fusions].iter().all(|count| (1..rounds()).contains(count)),
        "{scans} and {fusions} passed"
    );
}

fn clang(source: &[u8]) -> Vec<u8> {
    let flags =
        "-c -target spir64 -emit-llvm -O2 -cl-std=CL2.0 -cl-kernel-arg-info -Xclang -no-opaque-pointers";
    let bitcode = tool(&format!("clang-15 {flags} -x cl in -o out"), source);
    tool("llvm-spirv-15 --spirv-max-version=1.2 --spirv-ext=+SPV_INTEL_inline_assembly in -o out", &bitcode)
}

#[test]
fn a_host_from_clang_splices_too() {
    if lacks_tools() {
        return;
    }
    let gemm = scanned(gemm(), GEMM);
    let spirv = clang(&with_shim(&branching(), &shim(&[&gemm])));
    let host = ocloc("dg2", &spirv, &["-spirv_input", "-exclude_ir"], "-ze-take-global-address");
    let listing = disassemble(&fuse(&host, &[&gemm]).unwrap(), "dg2");
    assert_eq!(listing.iter().filter(|line| line.contains("dpas.8x8")).count(), 4);
}

#[test]
fn the_opencl_example_links_to_dpas_with_no_call() {
    if lacks_tools() {
        return;
    }
    let attention = "gemm_attributes kernel void host(global float *out, global const half *b, int k) {
      local half a[32 * 32];
      a[get_local_id(0)] = b[get_local_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      gemm_c_type c = {{out[0]}};
      gemm(a, 32, b, k, &c, 32, k, k, 0, 0, 0, gemm_subgroup & 1, gemm_subgroup >> 1);
      #pragma unroll
      for (int at = 0; at < gemm_c_values; at++) out[at * 64 + get_local_id(0)] = c.x[at];
    }";
    for (interface, host) in
        [(gemm_interface(&[], 1), &*branching()), (gemm_interface(&["localA", "addToC"], 0), attention)]
    {
        let source = include_str!("../../../../../examples/micro/xe/gemm_dpas.cl");
        let bytes = clang(&with_shim(source, &micro::provider_shim(&interface, Language::OpenCl).unwrap()));
        let mut gemm = Microkernel::new("gemm", interface);
        micro::scan(&mut gemm, Source::Image { bytes: &bytes, entry: None }).unwrap();
        let gemm = Scanned(gemm, bytes);
        let fused = fuse(&clang(&with_shim(host, &shim(&[&gemm]))), &[&gemm]).unwrap();
        let zebin = ocloc("dg2", &fused, &["-spirv_input"], "-ze-take-global-address");
        let listing = disassemble(&zebin, "dg2").join("\n");
        assert!(listing.contains("dpas.8x8") && !listing.contains("call"), "{listing}");
        assert!(!has(&zebin, "per_thread_memory_buffers"), "the tile is not in registers");
        assert!(gemm.0.requirements.systolic);
    }
}
