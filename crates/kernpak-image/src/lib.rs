//! Reads device code: its target, entry points, slots and needs.

#![forbid(unsafe_code)]
