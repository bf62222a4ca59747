//! Structs that a launch puts together.

use crate::*;

/// `size` bytes of zeros, with those bytes at those offsets.
fn laid_out(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

#[test]
fn fields_lie_where_c_puts_them_and_padding_is_zero() {
    let keys = "params = ['scale: f32', 'tag: i8', 'mask: in u8[n]?']
        args = ['tag', { struct = [
          'tag: i8', 'mask: void* = mask', 'narrow: f16 = f16(scale)', 'scale: f32', 'flag: bool = present(mask)',
          { struct = ['a: u8 = 1', 'b: f64 = 2'], align = 16 }, 'last: i16 = -n',
        ] }]";
    probe("u8 b8[64]", keys, |k| {
        let mask = k.buffer(DType::U8, &[3]);
        for (scale, narrow, tag, mask) in [
            (0.5_f32, 0x3800_u16, -1_i8, Some(&mask)),
            (0.5, 0x3800, 9, Some(&mask)),
            (-2.0, 0xc000, 5, None),
        ] {
            let fields: [(_, &[u8]); _] = [
                (0, &tag.to_le_bytes()),
                (8, &mask.map_or(0, address).to_le_bytes()),
                (16, &narrow.to_le_bytes()),
                (20, &scale.to_le_bytes()),
                (24, &[mask.is_some().into()]),
                (32, &[1]),
                (40, &2_f64.to_le_bytes()),
                (48, &mask.map_or(0, |_| -3_i16).to_le_bytes()),
            ];
            assert_eq!(k.launch((scale, tag, mask)).params, [vec![tag as u8], laid_out(64, &fields)]);
        }
    });
}

#[test]
fn shapes_and_strides_fill_arrays_from_the_right() {
    let keys = "params = ['x: in f32[..., n] strides[..., 1]', 'y: in f32[a, b]']
        args = [{ struct = [
          'shape: u8[3] = shape(x, 3)', 'steps: u8[3] = strides(x, 3)', 'fixed: u8[2] = shape(y)',
          'listed: u8[2] = [rank(x), a + b]',
        ] }]";
    probe("b8[10]", keys, |k| {
        let (memory, y) = (k.floats(&[256]), k.floats(&[6, 7]));
        let bytes =
            |shape: &[usize], strides: &[usize]| k.launch((&view(&memory, 0, shape, strides), &y)).params;
        assert_eq!(bytes(&[2, 3, 4], &[40, 5, 1]), [[2, 3, 4, 40, 5, 1, 6, 7, 3, 13]]);
        assert_eq!(bytes(&[4], &[1]), [[1, 1, 4, 0, 0, 1, 6, 7, 1, 13]]);
        assert_eq!(
            k.refusal((&k.floats(&[2, 2, 2, 2]), &y)),
            "no variant of `k` takes this call\n  \
             only  needs `rank(x) <= 3` (argument `x` is f32[2, 2, 2, 2])"
        );
    });
}

#[test]
fn a_field_can_be_scratch_and_a_buffer_can_be_in_several_places() {
    let keys = "params = ['x: in f32[n]']
        args = ['x', { struct = ['n: i32', ['work: f32*', { scratch = '4 * n' }], ['both: f32*[2]', ['x', 'null']]] }]";
    probe("u64 b8[32]", keys, |k| {
        for x in [k.floats(&[5]), k.floats(&[5])] {
            k.kernel.launch(k.stream, (&x,)).unwrap();
            let [direct, packed] = only_launch(k.fake).params.try_into().unwrap();
            let work = u64::from_le_bytes(packed[8..16].try_into().unwrap());
            assert_eq!(direct, address(&x).to_le_bytes());
            assert_eq!(packed, laid_out(32, &[(0, &[5]), (8, &work.to_le_bytes()), (16, &direct)]));
            assert_ne!(work, address(&x));
            wrap_floats(k.stream.device(), work, 5, Ownership::Borrowed)
                .expect("the scratch is device memory");
        }
    });
}
