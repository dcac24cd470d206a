//! The administration that both services offer.

mod changes;
mod checkup;
mod populations;
mod tokens;

use std::sync::Arc;

use heli_api::name;

use crate::{Error, Node, Population};

/// Serves the administration that both servers have. The request filter has checked the token's scope.
#[derive(Clone)]
pub(crate) struct AdminHandler {
    pub(crate) node: Arc<Node>,
}

impl AdminHandler {
    async fn population(&self, population: &str) -> Result<Arc<Population>, Error> {
        self.node.populations.by_name(&name("population", population)?).await
    }
}
