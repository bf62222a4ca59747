//! `--time`: the device's time for one launch.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use kernpak::{Buffer, Stream};

const FEWEST_LAUNCHES: usize = 3;
const MOST_LAUNCHES: usize = 100;
/// After this, a slow kernel is not launched more than the fewest times.
const PATIENCE: Duration = Duration::from_millis(500);

/// The time of each launch, shortest first.
pub struct Timing(Vec<Duration>);

impl Timing {
    /// Times `launch` on the device. Before each, every pair's first buffer is copied to its second,
    /// so that all launches see the same data.
    pub fn measure(
        stream: &Stream,
        resets: &[(Buffer, &Buffer)],
        launch: impl Fn() -> Result<()>,
    ) -> Result<Self> {
        let once = || {
            resets.iter().try_for_each(|(original, buffer)| stream.copy(original, buffer))?;
            let start = stream.record_timed()?;
            launch()?;
            anyhow::Ok(stream.record_timed()?.since(&start)?)
        };
        // The first one also sets up the copies and the timers.
        once()?;
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < FEWEST_LAUNCHES || (times.len() < MOST_LAUNCHES && began.elapsed() < PATIENCE) {
            times.push(once()?);
        }
        times.sort();
        Ok(Self(times))
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len();
        let [median, least, most] = [count / 2, 0, count - 1].map(|rank| self.0[rank].as_secs_f64() * 1e3);
        write!(f, "{median:.4} ms on the device (median of {count} launches; {least:.4} to {most:.4} ms)")
    }
}
