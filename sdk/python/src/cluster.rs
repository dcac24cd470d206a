//! The cluster of `heli dev`, whose services are this module again in processes of their own.

use std::ffi::OsString;
use std::mem;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use heli_local::Program;
use heli_task::MAX_DECRYPTORS;
use pyo3::prelude::*;

use crate::errors::{ConfigError, of_analyst};
use crate::runtime::Runtime;

#[pyclass(frozen, module = "heli._native")]
pub(crate) struct Cluster {
    running: Mutex<Option<heli_local::Cluster>>,
    runtime: Runtime,
    /// The process of each service, the aggregator first, and then a private PostgreSQL's.
    #[pyo3(get)]
    process_ids: Vec<i32>,
}

#[pymethods]
impl Cluster {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        decryptors: Option<usize>,
        python: PathBuf,
        arguments: Vec<String>,
    ) -> PyResult<Self> {
        if decryptors.is_some_and(|count| !(1..=MAX_DECRYPTORS).contains(&count)) {
            return Err(ConfigError::new_err(format!(
                "a cluster has 1 to {MAX_DECRYPTORS} decryptors"
            )));
        }
        let start = async {
            let mut cluster = heli_local::Cluster::open(&folder).await?;
            cluster.start_with(&Program { path: python, arguments }, decryptors).await?;
            anyhow::Ok(cluster)
        };
        let runtime = Runtime::current()?;
        let cluster = runtime.wait(py, start)?.map_err(of_analyst)?;
        let processes = cluster
            .services()
            .iter()
            .map(|(replica, _)| &replica.process)
            .chain(cluster.postgres());
        let process_ids = processes.map(|process| process.pid().as_raw()).collect();
        Ok(Self { running: Mutex::new(Some(cluster)), runtime, process_ids })
    }

    /// `destroy` also drops its databases from a server that is not its own.
    fn stop(&self, py: Python<'_>, destroy: bool) -> PyResult<()> {
        let Some(cluster) = self.take() else { return Ok(()) };
        let stop = async move { if destroy { cluster.destroy().await } else { Ok(()) } };
        self.runtime.wait(py, stop)?.map_err(of_analyst)
    }
}

impl Cluster {
    /// A forked child must leave its parent's servers alone.
    fn take(&self) -> Option<heli_local::Cluster> {
        let cluster = self.running.lock().unwrap_or_else(PoisonError::into_inner).take();
        if !self.runtime.is_alive() {
            mem::forget(cluster);
            return None;
        }
        cluster
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.take();
    }
}

#[pyfunction]
pub(crate) fn serve(py: Python<'_>, arguments: Vec<OsString>) -> PyResult<()> {
    py.detach(|| tokio::runtime::Runtime::new()?.block_on(heli_local::serve(arguments)))
        .map_err(of_analyst)
}
