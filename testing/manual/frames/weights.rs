let package = kernpak::Package::open("weights.kpk")?;
let mut bytes = Vec::new();
let mut consume = |piece: &[u8]| bytes.extend_from_slice(piece);
// BLOCK
assert_eq!(bytes, [0, 1, 2, 3, 4, 5, 6, 7]);
