//! Puts NVRTC's bare LTO-IR in a fatbin, which is the form that nvcc writes and that says its architecture.

use kernpak_package::Sm;

const FATBIN_HEADER: usize = 16;
/// The usual fields, then the place and length of the compiler's options, then those options.
/// nvJitLink reads them without asking whether they are there, so they are present but empty.
const MEMBER_HEADER: usize = 80;

/// A fatbin whose only member is `ir`, uncompressed.
pub(super) fn wrap(ir: &[u8], Sm { capability, .. }: Sm) -> Vec<u8> {
    let payload = ir.len().next_multiple_of(8);
    let mut fatbin = vec![0; FATBIN_HEADER + MEMBER_HEADER];
    let member = FATBIN_HEADER;
    // Offset, size and value.
    let fields = [
        (0, 4, 0xba55_ed50),
        (4, 2, 1), // version
        (6, 2, FATBIN_HEADER as u64),
        (8, 8, (MEMBER_HEADER + payload) as u64),
        (member, 2, 8),          // LTO-IR
        (member + 2, 2, 0x0101), // version
        (member + 4, 4, MEMBER_HEADER as u64),
        (member + 8, 8, payload as u64),
        (member + 20, 4, 64),          // where the place of the options is
        (member + 24, 4, 0x0001_0040), // NVVM 1.64
        (member + 28, 4, u64::from(capability.major * 10 + capability.minor)),
        (member + 40, 8, 0x11), // 64-bit, for Linux
        (member + 64, 4, 72),   // that place
    ];
    for (offset, size, value) in fields {
        fatbin[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
    }
    fatbin.extend(ir);
    fatbin.resize(FATBIN_HEADER + MEMBER_HEADER + payload, 0);
    fatbin
}
