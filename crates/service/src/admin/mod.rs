//! The administration that both services offer.

mod populations;
mod tokens;

use std::sync::Arc;

use heli_api::name;
use tonic::Request;

use crate::{Error, Node, Population};

#[derive(Clone)]
pub(crate) struct Admin(pub(crate) Arc<Node>);

impl Admin {
    /// The population that the operator names.
    async fn operators<T>(
        &self,
        request: &Request<T>,
        population: &str,
    ) -> Result<Arc<Population>, Error> {
        self.0.caller(request.metadata()).await?.require_operator()?;
        self.0.populations.by_name(&name("population", population)?).await
    }
}
