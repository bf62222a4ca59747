//! The calls so far, the objects that are alive, and the fault that is planned.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::{Fault, Report};

#[derive(Default)]
pub(crate) struct Ledger {
    /// Its `nth` counts down, and is 0 once it has begun.
    fault: Option<Fault>,
    pub report: Report,
    /// The parent of each object, by kind and handle. A driver may give one handle out twice.
    objects: BTreeMap<(&'static str, usize), Vec<usize>>,
}

pub(crate) fn lock() -> MutexGuard<'static, Ledger> {
    static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);
    LEDGER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ledger {
    pub fn arm(&mut self, fault: Option<Fault>) {
        let resolved = std::mem::take(&mut self.report.resolved);
        (self.fault, self.report) = (fault, Report { resolved, ..Report::default() });
    }

    pub fn report(&self) -> Report {
        let mut report = self.report.clone();
        for ((kind, _), parents) in &self.objects {
            *report.alive.entry(kind.to_string()).or_default() += parents.len();
        }
        report
    }

    /// Notes a call, and gives the code that it is to fail with, and whether it is the first to.
    pub fn admit(&mut self, call: &str) -> Option<(i32, bool)> {
        self.report.calls.push(call.into());
        let fault = self.fault.as_mut()?;
        let has_begun = fault.nth == 0;
        let fails = if has_begun {
            fault.lasting.iter().any(|name| name == call)
        } else {
            fault.nth -= usize::from(fault.call == call);
            fault.nth == 0
        };
        fails.then(|| self.report.failed.insert(call.into())).map(|_| (fault.code, !has_begun))
    }

    pub fn add(&mut self, kind: &'static str, handle: usize, parent: usize) {
        if handle != 0 {
            self.objects.entry((kind, handle)).or_default().push(parent);
        }
    }

    pub fn remove(&mut self, kind: &'static str, handle: usize) {
        if handle != 0 && self.objects.get_mut(&(kind, handle)).and_then(Vec::pop).is_none() {
            self.report.misuses.push(format!("{kind} {handle:#x} is released, but is not alive"));
        }
        self.objects.retain(|_, parents| !parents.is_empty());
    }

    /// The handle and the parent of each live object of that kind.
    pub fn alive(&self, kind: &'static str) -> Vec<(usize, usize)> {
        let objects = self.objects.range((kind, 0)..=(kind, usize::MAX));
        objects.map(|((_, handle), parents)| (*handle, parents[0])).collect()
    }
}
