//! How a tile's elements lie in the lanes of a subgroup.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MicroError, fault};
use crate::text::is_default;
use crate::{Expr, Number, Term};

/// More than any register file holds.
const MOST_ELEMENTS: u64 = 1 << 17;

/// The layout of a tile.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tile {
    /// One to four dimensions.
    pub shape: Vec<u32>,
    /// The dimensions of the blocks that it is made of, which divide its own.
    pub block: Vec<u32>,
    /// For each dimension, the coordinate of the element that `lane` holds at `index`, in `+ - * / % << >> & | ^`
    /// over those two names and the settings. Without it the blocks follow one another, first dimension fastest,
    /// and so do the elements in each; those go to the lanes in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Expr>,
}

impl Tile {
    /// A tile of one block.
    pub fn new(shape: Vec<u32>) -> Self {
        Self { block: shape.clone(), shape, holds: Vec::new() }
    }

    /// How many elements it has, over all lanes.
    pub fn elements(&self) -> u64 {
        product(&self.shape)
    }

    /// How many each block has.
    pub fn block_elements(&self) -> u64 {
        product(&self.block)
    }

    /// How many blocks it has.
    pub fn blocks(&self) -> u64 {
        self.elements().checked_div(self.block_elements()).unwrap_or(0)
    }

    /// [`holds`](Self::holds) or its default, with the settings put in. Each is also an expression of C and GLSL.
    pub fn formulas(&self, lanes: u32, settings: &BTreeMap<String, i64>) -> Result<Vec<String>, MicroError> {
        if self.holds.is_empty() {
            let (mut within, mut across) = (1, self.block_elements());
            let axis = |(&size, &block): (&u32, &u32)| {
                let (place, count) =
                    (format!("(index * {lanes} + lane)"), size.checked_div(block).unwrap_or(0));
                let text = format!("({place} / {within} % {block} + {place} / {across} % {count} * {block})");
                (within, across) =
                    (u64::saturating_mul(within, block.into()), across.saturating_mul(count.into()));
                text
            };
            return Ok(self.shape.iter().zip(&self.block).map(axis).collect());
        }
        let spell = |term: Term<'_, String>| match term {
            Term::Name(name @ ("lane" | "index")) => Ok(name.into()),
            Term::Name(name) => settings.get(name).map(|value| format!("({value})")).ok_or_else(|| {
                fault(format!("`holds` uses `{name}`, which is not `lane`, `index` or a setting"))
            }),
            Term::Literal(Number::Int(value)) => Ok(value.to_string()),
            Term::Apply(operator, sides) if sides.len() == 2 && apply(operator, 1, 1).is_some() => {
                Ok(format!("({} {operator} {})", sides[0], sides[1]))
            }
            _ => Err(fault("`holds` takes only integers and the operators + - * / % << >> & | ^")),
        };
        self.holds.iter().map(|formula| formula.fold(spell)).collect()
    }

    /// The coordinates of each element, lane by lane. It is an error unless each is held just once.
    pub fn placement(
        &self,
        lanes: u32,
        settings: &BTreeMap<String, i64>,
    ) -> Result<Vec<Vec<u32>>, MicroError> {
        self.check_sizes(lanes)?;
        let (count, each) = (self.elements() as usize, self.elements() as usize / lanes as usize);
        let mut places = vec![Vec::new(); count];
        for (formula, &size) in self.formulas(lanes, settings)?.iter().zip(&self.shape) {
            let formula: Expr = formula.parse().map_err(|error| fault(format!("in `holds`, {error}")))?;
            let values = formula.fold(|term: Term<'_, Vec<i64>>| {
                let value = |at: usize| match &term {
                    Term::Name("lane") => Some((at / each) as i64),
                    Term::Name(_) => Some((at % each) as i64),
                    Term::Literal(Number::Int(value)) => Some(*value),
                    Term::Apply(operator, sides) => apply(operator, sides.first()?[at], sides.get(1)?[at]),
                    _ => None,
                };
                // With no negative step, every language gives the same.
                let values = (0..count).map(|at| value(at).filter(|value| (0..1 << 31).contains(value)));
                values.collect::<Option<Vec<i64>>>().ok_or_else(|| {
                    fault(format!("`{formula}` divides by zero, or has a step that is negative or too large"))
                })
            })?;
            for (at, (place, value)) in places.iter_mut().zip(values).enumerate() {
                if value >= size.into() {
                    let (lane, index) = (at / each, at % each);
                    return Err(fault(format!(
                        "lane {lane} holds coordinate {value} at {index}, in a dimension of {size}"
                    )));
                }
                place.push(value as u32);
            }
        }
        let mut holders = BTreeMap::new();
        for (at, place) in places.iter().enumerate() {
            if let Some(first) = holders.insert(place, at) {
                let [first, second] = [first, at].map(|at| format!("lane {} at {}", at / each, at % each));
                return Err(fault(format!("element {place:?} is held by {first} and by {second}")));
            }
        }
        Ok(places)
    }

    pub(super) fn check_sizes(&self, lanes: u32) -> Result<(), MicroError> {
        let Self { shape, block, holds } = self;
        let divides = |(size, block): (&u32, &u32)| *size > 0 && size.is_multiple_of(*block);
        Err(fault(if !(1..=4).contains(&shape.len()) || !(1..=MOST_ELEMENTS).contains(&self.elements()) {
            format!(
                "a tile has 1 to 4 dimensions and 1 to {MOST_ELEMENTS} elements, so it cannot be {shape:?}"
            )
        } else if block.len() != shape.len() || !shape.iter().zip(block).all(divides) {
            format!("blocks of {block:?} do not divide a tile of {shape:?}")
        } else if !holds.is_empty() && holds.len() != shape.len() {
            format!("`holds` has {} expressions for a tile of {shape:?}", holds.len())
        } else if !self.elements().is_multiple_of(lanes.into()) {
            format!("{lanes} lanes cannot share a tile of {shape:?} evenly")
        } else {
            return Ok(());
        }))
    }
}

fn product(sizes: &[u32]) -> u64 {
    sizes.iter().fold(1, |all, size| all.saturating_mul((*size).into()))
}

fn apply(operator: &str, left: i64, right: i64) -> Option<i64> {
    let shift = u32::try_from(right).ok().filter(|bits| *bits < 32);
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_shl(shift?),
        ">>" => left.checked_shr(shift?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        _ => None,
    }
}
