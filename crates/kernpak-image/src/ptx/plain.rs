//! PTX as NVIDIA's assembler takes it.

use kernpak_package::Target;

use super::tokens::Tokens;

/// The assembler refuses a byte-order mark, an accent in a comment or a file's name, and a target such as `SM90`.
pub fn plain_ptx(ptx: &[u8]) -> Vec<u8> {
    let ptx = ptx.strip_prefix("\u{feff}".as_bytes()).unwrap_or(ptx);
    let mut plain: Vec<u8> = ptx.iter().map(|&byte| if byte.is_ascii() { byte } else { b'?' }).collect();
    // `.version 8.0 .target`, then the architecture among a few options.
    let mut tokens = Tokens::new(ptx);
    let mut header = (0..12).map_while(|_| Some((tokens.next().ok()?, tokens.span()))).skip(3);
    if let Some((target, span)) = header.find_map(|(word, span)| Some((word.parse::<Target>().ok()?, span))) {
        plain = [&plain[..span.start], target.to_string().as_bytes(), &plain[span.end..]].concat();
    }
    plain
}
