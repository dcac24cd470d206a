//! Waits for Rust's futures without the GIL.

use std::pin::pin;
use std::process;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use tokio::runtime;
use tokio::time::timeout;

use crate::errors::StateError;

const SIGNAL_POLL: Duration = Duration::from_millis(100);

/// A Tokio runtime, and the process that has its threads. A forked child has none of them.
#[derive(Clone, Copy)]
pub(crate) struct Runtime {
    tokio: &'static runtime::Runtime,
    process: u32,
}

impl Runtime {
    pub(crate) fn current() -> PyResult<Self> {
        static CURRENT: Mutex<Option<Runtime>> = Mutex::new(None);
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(runtime) = current.filter(Self::is_alive) {
            return Ok(runtime);
        }
        let tokio = Box::leak(Box::new(runtime::Runtime::new()?));
        Ok(*current.insert(Self { tokio, process: process::id() }))
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.process == process::id()
    }

    /// Ctrl-C drops `work`.
    pub(crate) fn wait<T: Send>(
        self,
        py: Python<'_>,
        work: impl Future<Output = T> + Send,
    ) -> PyResult<T> {
        if !self.is_alive() {
            return Err(StateError::new_err(
                "this object was made before the process forked; make another here",
            ));
        }
        let mut work = pin!(work);
        loop {
            match py.detach(|| self.tokio.block_on(async { timeout(SIGNAL_POLL, &mut work).await }))
            {
                Ok(output) => return Ok(output),
                Err(_) => py.check_signals()?,
            }
        }
    }
}
