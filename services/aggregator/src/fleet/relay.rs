//! The clients through which devices' requests go on to their population's decryptors.

use std::sync::Arc;

use heli_api::Role;
use heli_api::proto::relay_service_client::RelayServiceClient;
use heli_service::{Error, Population};

use crate::decryptors::{Authorized, Decryptors};

pub(super) type Client = RelayServiceClient<Authorized>;

/// Reaches the decryptors' `RelayService`.
pub(super) struct Relay {
    decryptors: Arc<Decryptors>,
}

impl Relay {
    pub(super) fn new(decryptors: Arc<Decryptors>) -> Self {
        Self { decryptors }
    }

    /// A client for each of the population's decryptors, in order.
    pub(super) fn clients(&self, population: &Population) -> Result<Vec<(Role, Client)>, Error> {
        let channels = self.decryptors.shared_channels(population)?.into_iter();
        Ok(channels.map(|(role, channel)| (role, Client::new(channel))).collect())
    }
}
