//! What the fuzz targets share.

use std::sync::LazyLock;

use heli_api::ClientConfig;

/// The population and the task of the frozen vectors, which also seed the fuzzer.
pub static CONFIG: LazyLock<ClientConfig> = LazyLock::new(|| {
    ClientConfig::from_json(include_str!("../../tests/vectors/client-config-v1.json"))
        .expect("a valid config")
});
