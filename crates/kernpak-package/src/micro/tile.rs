//! How a tile's elements lie in the lanes of a subgroup.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MicroError, fault};
use crate::text::is_default;
use crate::{Expr, Number, Term};

/// More than any register file holds.
const MOST_ELEMENTS: u64 = 1 << 17;
/// Each part of a formula is computed for every element.
const MOST_FORMULA_BYTES: usize = 1024;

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
    #[doc(hidden)]
    pub fn elements(&self) -> u64 {
        product(&self.shape)
    }

    /// How many each block has.
    #[doc(hidden)]
    pub fn block_elements(&self) -> u64 {
        product(&self.block)
    }

    /// How many blocks it has.
    #[doc(hidden)]
    pub fn blocks(&self) -> u64 {
        self.elements().checked_div(self.block_elements()).unwrap_or(0)
    }

    /// [`holds`](Self::holds) or its default, with the settings put in. Each is also an expression of C and GLSL.
    #[doc(hidden)]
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
            Term::Apply(operator, sides) if sides.len() == 2 && operation(operator).is_some() => {
                Ok(format!("({} {operator} {})", sides[0], sides[1]))
            }
            _ => Err(fault("`holds` takes only integers and the operators + - * / % << >> & | ^")),
        };
        self.holds.iter().map(|formula| formula.fold(spell)).collect()
    }

    /// Where each value lies in the tile, lane by lane, as its position in row-major order. It is an error
    /// unless each element is held just once.
    pub fn placement(&self, lanes: u32, settings: &BTreeMap<String, i64>) -> Result<Vec<u32>, MicroError> {
        self.check_sizes(lanes)?;
        let sizes = [lanes as usize, self.elements() as usize / lanes as usize];
        let holder = |at: usize| format!("lane {} at {}", at / sizes[1], at % sizes[1]);
        let mut places = vec![0; sizes[0] * sizes[1]];
        for (formula, &size) in self.formulas(lanes, settings)?.iter().zip(&self.shape) {
            let formula: Expr = formula.parse().map_err(|error| fault(format!("in `holds`, {error}")))?;
            let values = formula.fold(|term| Values::of(term, sizes).ok_or(())).map_err(|()| {
                fault(format!("`{formula}` divides by zero, or has a step that is negative or too large"))
            })?;
            for (at, (place, value)) in places.iter_mut().zip(values.spread(sizes)).enumerate() {
                if value >= size.into() {
                    return Err(fault(format!(
                        "{} has coordinate {value}, in a dimension of {size}",
                        holder(at)
                    )));
                }
                *place = *place * size + value as u32;
            }
        }
        let mut holders = vec![None; places.len()];
        for (at, place) in places.iter().enumerate() {
            if let Some(first) = holders[*place as usize].replace(at) {
                return Err(fault(format!("{} and {} hold the same element", holder(first), holder(at))));
            }
        }
        Ok(places)
    }

    fn check_sizes(&self, lanes: u32) -> Result<(), MicroError> {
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
        } else if holds.iter().any(|formula| formula.as_str().len() > MOST_FORMULA_BYTES) {
            format!("an expression in `holds` has at most {MOST_FORMULA_BYTES} bytes")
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

/// What part of a formula gives for each lane and index. Most parts depend on one of those at most, and then
/// have a size of 1 for the other.
struct Values {
    sizes: [usize; 2],
    values: Vec<i64>,
}

impl Values {
    /// With no step that is negative or too large, every language gives the same.
    fn of(term: Term<'_, Self>, [lanes, each]: [usize; 2]) -> Option<Self> {
        let (sizes, values): (_, Vec<_>) = match term {
            Term::Name("lane") => ([lanes, 1], (0..lanes as i64).collect()),
            Term::Name(_) => ([1, each], (0..each as i64).collect()),
            Term::Literal(Number::Int(value)) => ([1, 1], vec![value]),
            Term::Apply(operator, sides) => {
                let ([left, right], operation) = (<[Self; 2]>::try_from(sides).ok()?, operation(operator)?);
                let sizes = [0, 1].map(|axis| left.sizes[axis].max(right.sizes[axis]));
                let values = left.spread(sizes).into_iter().zip(right.spread(sizes));
                (sizes, values.map(|(left, right)| operation(left, right).unwrap_or(-1)).collect())
            }
            _ => return None,
        };
        values.iter().all(|value| (0..1 << 31).contains(value)).then_some(Self { sizes, values })
    }

    fn spread(self, [lanes, each]: [usize; 2]) -> Vec<i64> {
        let mut values = self.values;
        if self.sizes[1] < each {
            values = values.iter().flat_map(|value| std::iter::repeat_n(*value, each)).collect();
        }
        values.repeat(lanes / self.sizes[0])
    }
}

fn operation(operator: &str) -> Option<fn(i64, i64) -> Option<i64>> {
    Some(match operator {
        "+" => i64::checked_add,
        "-" => i64::checked_sub,
        "*" => i64::checked_mul,
        "/" => i64::checked_div,
        "%" => i64::checked_rem,
        "<<" => |left, right| (right < 32).then(|| left << right),
        ">>" => |left, right| (right < 32).then(|| left >> right),
        "&" => |left, right| Some(left & right),
        "|" => |left, right| Some(left | right),
        "^" => |left, right| Some(left ^ right),
        _ => return None,
    })
}
