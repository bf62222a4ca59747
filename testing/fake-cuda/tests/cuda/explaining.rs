//! What `Kernel::explain` reports.

use crate::*;

const KERNEL: &str = "types = { T = ['f16', 'f32'] }
    params = ['x: in T[rows, cols]']
    args = ['x']
    grid = 'rows'
    variant = [
      { label = 'future', when = 'device.compute_capability >= 100' },
      { label = 'narrow', spec_over = { cols = '1..=3' } },
      { label = 'half', when = 'T == f16 && cols % 8 == 0', shared = 'cols * sizeof(T)' },
      { label = 'short', when = 'cols < 100' },
    ]";
const HEADING: &str = "`k` on cuda:0 (Fake GPU), where";
const FUTURE: &str = "future  needs `device.compute_capability >= 100`";

#[test]
fn each_variant_up_to_the_chosen_one_gets_its_reason() {
    probe("u64", KERNEL, |k| {
        let x = k.buffer(DType::F16, &[5, 16]);
        let expected = format!(
            "{HEADING} T is f16, rows is 5, cols is 16
  {FUTURE}
  narrow  needs cols to be from 1 to 3 (cols is 16)
  half    chosen, with T = f16
          meets `cols % 8 == 0` (cols is 16)
          runs the sm_80 ptx with grid [5, 1, 1], block [32, 1, 1], 32 bytes of dynamic shared memory
  1 later variant was not tried"
        );
        assert_eq!(k.explain((&x,)), expected);
        assert_eq!(k.kernel.explain(k.stream, &Geometry::new(), (&x,)).unwrap().variant(), Some("half"));
        assert_eq!(k.fake.take_launches(), []);
    });
}

#[test]
fn an_empty_grid_is_said_to_run_nothing() {
    probe("u64", KERNEL, |k| {
        let expected = format!(
            "{HEADING} T is f32, rows is 0, cols is 2
  {FUTURE}
  narrow  chosen, with T = f32, cols = 2
          runs nothing, since the grid is empty
  2 later variants were not tried"
        );
        assert_eq!(k.explain((&k.floats(&[0, 2]),)), expected);
    });
}

#[test]
fn a_call_with_no_variant_is_explained_and_one_against_the_signature_is_an_error() {
    probe("u64", KERNEL, |k| {
        let explain = |x: &Buffer| k.kernel.explain(k.stream, &Geometry::new(), (x,));
        let explanation = explain(&k.floats(&[1, 104])).unwrap();
        let expected = format!(
            "{HEADING} T is f32, rows is 1, cols is 104
  {FUTURE}
  narrow  needs cols to be from 1 to 3 (cols is 104)
  half    needs T to be f16 (T is f32)
  short   needs `cols < 100` (cols is 104)"
        );
        assert_eq!((explanation.variant(), explanation.to_string()), (None, expected));
        let flat = k.floats(&[4]);
        assert_eq!(message(explain(&flat)), k.refusal((&flat,)));
    });
}
