//! The checklist of `docs/programs.md`, on every back end. Where an API cannot do something, the
//! test holds it to the error that says so.

mod binaries;
mod cache;
mod constants;
mod globals;
mod handles;
mod limits;
mod linking;
mod packages;
mod rig;
mod states;
mod xe;
