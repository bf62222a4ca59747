//! Keeps work from racing across streams, and memory from being freed under the device.
//!
//! Each stream is a [`Lane`] that numbers its work. A buffer's [`Usage`] has a stamp for each lane
//! that holds a right to it: one lane may write, or any number may read. A stamp changes only under
//! its lane's lock, so a launch that already has its rights just stores its number. Otherwise it
//! takes them from the other lanes, and makes the device wait for their work.
//!
//! Locks are taken in this order: the hand-over lock, then lanes. Only the holder of the first may
//! hold two lanes. The tracker's lists are locked briefly, with nothing taken inside.

mod deferred;
mod lane;
mod lock;
mod pool;
mod resource;
mod tracker;
mod usage;

pub(crate) use lane::{Lane, LaneGuard, LaneState};
pub(crate) use lock::Lock;
pub(crate) use resource::Resource;
pub(crate) use tracker::{Tracker, Use};
pub(crate) use usage::{Stamp, Usage};
