//! Struct bindings, against the layout that rustc gives `#[repr(C)]`.

use std::mem::offset_of;

use kernpak_package::{Field, Member, Struct};

use super::*;

fn field(name: &str, ty: &str, values: &[&str]) -> Member {
    let values = parsed(values).into_iter().map(Binding::Value).collect();
    Member::Field(Field::new(name, ty.parse().unwrap(), values))
}

fn aligned(members: Vec<Member>, align: u32) -> Struct {
    let mut fields = Struct::new(members);
    fields.align = Some(align);
    fields
}

fn passing(fields: Struct, slot: &str) -> Kernel {
    let mut variant = binding(&[("0", slot)]);
    variant.args[0] = Binding::Struct(fields);
    kernel("k", &["x: in f32[n]", "w: in f32[n]?", "a: f32"], vec![variant])
}

/// The offset of each value, where the binary says that the struct is as large as `T`.
fn offsets<T>(fields: Struct) -> Vec<usize> {
    let kernel = passing(fields, &format!("struct[{}]", size_of::<T>()));
    cases_of(&kernel)[0].fills.iter().map(|filling| filling.offset).collect()
}

#[test]
fn fields_are_padded_to_their_alignment() {
    #[repr(C)]
    struct Flat {
        flag: bool,
        half: u16,
        byte: u8,
        dims: [i32; 3],
        data: u64,
        last: u8,
    }
    let fields = Struct::new(vec![
        field("flag", "bool", &["n > 0"]),
        field("half", "f16", &["f16(a)"]),
        field("byte", "u8", &["1"]),
        field("dims", "i32", &["n", "1", "2"]),
        field("data", "f32*", &["x"]),
        field("last", "u8", &["2"]),
    ]);
    let dims = offset_of!(Flat, dims);
    let head = [offset_of!(Flat, flag), offset_of!(Flat, half), offset_of!(Flat, byte)];
    let tail = [offset_of!(Flat, data), offset_of!(Flat, last)];
    assert_eq!(offsets::<Flat>(fields), [&head[..], &[dims, dims + 4, dims + 8], &tail].concat());
}

#[test]
fn a_nested_struct_keeps_its_alignment_and_its_tail() {
    #[repr(C)]
    struct Tailed {
        wide: f64,
        narrow: u8,
    }
    #[repr(C, align(32))]
    struct Vector {
        x: f32,
    }
    #[repr(C)]
    struct Outer {
        first: u8,
        tailed: Tailed,
        between: u8,
        vector: Vector,
        last: u16,
    }
    let fields = Struct::new(vec![
        field("first", "u8", &["1"]),
        // An alignment below the members' own changes nothing.
        Member::Struct(aligned(vec![field("wide", "f64", &["2"]), field("narrow", "u8", &["3"])], 2)),
        field("between", "u8", &["4"]),
        Member::Struct(aligned(vec![field("x", "f32", &["a"])], 32)),
        field("last", "u16", &["5"]),
    ]);
    assert_eq!(
        offsets::<Outer>(fields),
        [
            offset_of!(Outer, first),
            offset_of!(Outer, tailed.wide),
            offset_of!(Outer, tailed.narrow),
            offset_of!(Outer, between),
            offset_of!(Outer, vector.x),
            offset_of!(Outer, last),
        ]
    );
}

#[test]
fn a_struct_that_disagrees_with_its_slot_says_how() {
    let pair = || vec![field("a", "u8", &["1"]), field("b", "f64", &["2"])];
    let only = |ty, values| Struct::new(vec![field("a", ty, values)]);
    for (fields, slot, message) in [
        (
            Struct::new(pair()),
            "struct[12]",
            "this struct has 16 bytes (a at 0, b at 8), but the binary's slot 0 takes struct[12]",
        ),
        (only("f32", &["a"]), "f32", "this is a struct, but the binary's slot 0 takes f32"),
        (
            aligned(pair(), 24),
            "struct[24]",
            "a struct's `align` is 24, but must be a power of two up to 4096",
        ),
        (Struct::default(), "struct[4]", "a struct needs at least one field"),
        (only("f32", &[]), "struct[4]", "the field `a` has no value"),
        (
            only("struct[4]", &["1"]),
            "struct[4]",
            "the field `a` is struct[4], but must be a scalar or a pointer, such as `f32*`",
        ),
    ] {
        assert_eq!(fault(&passing(fields, slot)), (Part::Arg(0), message.into()));
    }
}

#[test]
fn a_field_is_checked_as_a_slot_is() {
    for (ty, values, message) in [
        ("i64", ["n", "a"], "`a` is f32, but the field `b[1]` takes i64"),
        ("u64", ["0", "-1"], "`-1` does not fit the field `b[1]`, which takes u64"),
        ("f32*", ["x", "n"], "`n` is an integer, but the field `b[1]` takes a buffer of f32"),
    ] {
        let inner = Struct::new(vec![field("b", ty, &values)]);
        let fields = Struct::new(vec![field("a", "i64", &["n"]), Member::Struct(inner)]);
        assert_eq!(fault(&passing(fields, "struct[24]")), (Part::Field(0, 2), message.into()));
    }
    let written = Struct::new(vec![field("p", "out f32*", &["x"])]);
    assert_eq!(fault(&passing(written, "struct[8]")).1, "`x` is `in`, but the code writes to the field `p`");
}

#[test]
fn a_field_counts_as_a_slot_for_an_optional_buffer() {
    let guards = |buffer| {
        let inner = Struct::new(vec![field("p", "void*", &[buffer])]);
        guards_of(&cases_of(&passing(Struct::new(vec![Member::Struct(inner)]), "unknown[8]"))[0])
    };
    assert_eq!(["w", "x"].map(guards), ["", "!present(w)"]);
}
