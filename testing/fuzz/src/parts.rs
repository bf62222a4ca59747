//! Several files in one input. A marker parts them, since lengths would not survive an insertion.

const MARKER: &[u8] = b"\n-8<-\n";

pub fn join(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    parts.into_iter().map(|part| part.as_ref().to_vec()).collect::<Vec<_>>().join(MARKER)
}

/// There is always at least one.
pub fn split(mut input: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(end) = memchr::memmem::find(input, MARKER) {
        parts.push(&input[..end]);
        input = &input[end + MARKER.len()..];
    }
    parts.push(input);
    parts
}
