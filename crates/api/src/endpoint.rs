use std::time::Duration;

use serde::{Deserialize, Serialize};
use thiserror::Error;
use tonic::transport::{self, Channel};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// How to reach a server.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub url: String,
}

impl Endpoint {
    /// A channel that connects on first use, and again after a failure. It needs a Tokio runtime.
    pub fn channel(&self) -> Result<Channel, EndpointError> {
        Ok(self.transport()?.connect_lazy())
    }

    pub fn check(&self) -> Result<(), EndpointError> {
        self.transport().map(drop)
    }

    fn transport(&self) -> Result<transport::Endpoint, EndpointError> {
        let endpoint = transport::Endpoint::from_shared(self.url.clone()).ok();
        let endpoint = endpoint
            .filter(|endpoint| endpoint.uri().scheme_str() == Some("http"))
            .ok_or_else(|| EndpointError(self.url.clone()))?;
        Ok(endpoint.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT))
    }
}

#[derive(Debug, Error)]
#[error("{0:.200} is not a server's URL, such as http://127.0.0.1:7400")]
pub struct EndpointError(String);
