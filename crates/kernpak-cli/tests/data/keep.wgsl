// Touches no buffer, so that any array comes back as it went in.
@compute @workgroup_size(1)
fn main() {}
