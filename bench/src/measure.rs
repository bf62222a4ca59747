//! Takes interleaved medians, and holds them against targets.

#![allow(missing_docs)]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::ExitCode;
use std::time::Instant;

use crate::Result;

/// Something to time. Each call is one round, and gives `N` readings.
pub type Contender<'a, const N: usize> = (&'a str, Box<dyn FnMut() -> Result<[f64; N]> + 'a>);

/// Rounds that are run first and not counted.
pub const WARM_UP: usize = 2;

/// Prints and gives each contender's median readings. Their order is shuffled each round, since a
/// contender inherits the caches and clock of the one before it.
pub fn medians<const N: usize>(
    columns: [&str; N],
    rounds: usize,
    contenders: &mut [Contender<'_, N>],
) -> Result<Vec<[f64; N]>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    for round in 0..WARM_UP + rounds {
        order.sort_by_key(|index| BuildHasherDefault::<DefaultHasher>::new().hash_one((round, index)));
        for &index in &order {
            let readings = contenders[index].1()?;
            samples[index].extend((round >= WARM_UP).then_some(readings));
        }
    }
    println!("{:44}{}", "", columns.map(|column| format!("{column:>16}")).concat());
    let summarize = |((name, _), samples): (&Contender<'_, N>, &mut Vec<[f64; N]>)| {
        let medians = std::array::from_fn(|column| {
            samples.sort_by(|a, b| a[column].total_cmp(&b[column]));
            samples[rounds / 2][column]
        });
        println!("{name:44}{}", medians.map(|median: f64| format!("{median:16.1}")).concat());
        medians
    };
    Ok(contenders.iter().zip(&mut samples).map(summarize).collect())
}

pub fn seconds(work: impl FnOnce() -> Result) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

#[derive(Default)]
pub struct Report {
    missed: usize,
}

impl Report {
    pub fn at_most(&mut self, what: &str, value: f64, most: f64) {
        self.judge(what, value, value <= most, &format!("at most {most}"));
    }

    pub fn at_least(&mut self, what: &str, value: f64, least: f64) {
        self.judge(what, value, value >= least, &format!("at least {least}"));
    }

    pub fn ahead(&mut self, what: &str, ratio: f64) {
        self.judge(what, ratio, ratio < 1.0, "below 1");
    }

    fn judge(&mut self, what: &str, value: f64, met: bool, target: &str) {
        println!("{} {what}: {value:.3} (target: {target})", if met { "met   " } else { "MISSED" });
        self.missed += usize::from(!met);
    }

    pub fn finish(self) -> ExitCode {
        println!("\n{} targets missed", self.missed);
        ExitCode::from(u8::from(self.missed > 0))
    }
}
