//! Handles are numbers that are never used twice, so a stale or mistyped one is always caught.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, PoisonError, RwLock};

use crate::context::Context;
use crate::pointers::Out;
use crate::status::{HANDLE_OBJECT_IN_USE, INVALID_ARGUMENT, Result, require};

static LIVE: RwLock<BTreeMap<usize, Arc<dyn Any + Send + Sync>>> = RwLock::new(BTreeMap::new());
static NEXT: AtomicUsize = AtomicUsize::new(0x1000);

#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T: Any + Send + Sync> Handle<T> {
    pub const NULL: Self = Self(0, PhantomData);

    pub fn new(object: T) -> Self {
        let number = NEXT.fetch_add(16, SeqCst);
        LIVE.write().unwrap_or_else(PoisonError::into_inner).insert(number, Arc::new(object));
        Self(number, PhantomData)
    }

    pub fn get(self) -> Result<Arc<T>> {
        require!(self.0 != 0, INVALID_NULL_HANDLE, "the {} is null", type_name::<T>());
        let object = LIVE.read().unwrap_or_else(PoisonError::into_inner).get(&self.0).cloned();
        object.and_then(|object| object.downcast().ok()).ok_or_else(|| {
            INVALID_ARGUMENT.because(format_args!("{:#x} is not a live {}", self.0, type_name::<T>()))
        })
    }

    pub fn optional(self) -> Result<Option<Arc<T>>> {
        (self.0 != 0).then(|| self.get()).transpose()
    }

    /// Ends the handle, if `check` allows it.
    pub fn destroy(self, check: impl FnOnce(&T) -> Result) -> Result {
        let object = self.get()?;
        check(&object)?;
        LIVE.write().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
        Ok(())
    }
}

impl<T: Any + Send + Sync> Out<Handle<T>> {
    pub fn create(&self, object: T) -> Result {
        require!(!self.is_null(), INVALID_NULL_POINTER, "there is nowhere to put the {}", type_name::<T>());
        self.set(Handle::new(object))
    }
}

/// How many submitted commands still need an object.
#[derive(Default)]
pub struct Usage {
    pending: AtomicUsize,
    retired: AtomicBool,
}

impl Usage {
    pub fn check_alive(&self) -> Result {
        require!(!self.retired.load(SeqCst), INVALID_ARGUMENT, "a command uses a freed or destroyed object");
        Ok(())
    }

    pub fn acquire(&self) {
        self.pending.fetch_add(1, SeqCst);
    }

    pub fn release(&self) {
        self.pending.fetch_sub(1, SeqCst);
    }

    /// Loses the context if the object is in use: callers tend to ignore what a destructor returns.
    pub fn check_idle(&self, context: &Context, call: &str) -> Result {
        if self.pending.load(SeqCst) == 0 {
            return Ok(());
        }
        context.lose(format_args!("{call} was called on an object that unfinished commands use"));
        Err(HANDLE_OBJECT_IN_USE)
    }

    pub fn retire(&self, context: &Context, call: &str) -> Result {
        self.check_idle(context, call)?;
        self.retired.store(true, SeqCst);
        Ok(())
    }
}
