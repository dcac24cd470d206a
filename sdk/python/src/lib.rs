//! `heli._native`, which the package in `python/heli` wraps. `_native.pyi` has its types.

mod analyst;
mod client;
#[cfg(all(unix, feature = "servers"))]
mod cluster;
mod errors;
mod recorder;
mod runtime;
mod values;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::analyst::Analyst;
    #[pymodule_export]
    use crate::client::{Client, Receipt};
    #[cfg(all(unix, feature = "servers"))]
    #[pymodule_export]
    use crate::cluster::{Cluster, serve};
    #[pymodule_export]
    use crate::recorder::Recorder;
}
