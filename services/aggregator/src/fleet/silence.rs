//! Keeps every server's roster in step with the fleet: silent devices leave it, and may return.

use std::sync::Arc;
use std::time::Duration;

use heli_api::proto::{RetireDevicesRequest, ReturnDeviceRequest};
use heli_api::{Reason, Refusal};
use heli_crypto::SlotSet;
use heli_service::retirement::{bring_back, retire_silent};
use heli_service::{Background, Error, Node, Population, SlotBinding};
use heli_task::DAY;

use crate::decryptors::Decryptors;
use crate::decryptors::failure;
use crate::store::{activity, clients};

/// How often a replica looks for a population that is due for its daily sweep.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Silence {
    node: Arc<Node>,
    decryptors: Arc<Decryptors>,
}

impl Silence {
    pub(super) fn spawn(
        node: Arc<Node>,
        decryptors: Arc<Decryptors>,
        background: &Background,
    ) -> Self {
        let silence = Self { node, decryptors };
        let sweeper = silence.clone();
        background.repeat("retiring silent devices", PAUSE, move || sweeper.clone().sweep_one());
        silence
    }

    /// Sweeps one population that is due. What a failure leaves undone, the next day's sweep does.
    async fn sweep_one(self) -> Result<(), Error> {
        let Self { node, decryptors } = self;
        let Some(id) = activity::claim_sweep(&node.pool(), node.now(), DAY as i64).await? else {
            return Ok(());
        };
        let population = node.populations.by_id(id).await?;
        let Some(max_silence) = population.descriptor.max_silence else { return Ok(()) };
        let since = node.clock.unix_seconds().saturating_sub(max_silence.0);
        let active =
            activity::active_slots(&mut *node.pool().acquire().await?, population.row, since)
                .await?;
        let kept = SlotSet::new(retire_silent(&node, &population, active, since).await?);

        let request =
            RetireDevicesRequest { population_id: id.0.into(), kept_slots: kept.encoded().into() };
        for (role, mut client) in decryptors.relay_clients(&population)? {
            client.retire_devices(request.clone()).await.map_err(failure(&population, role))?;
        }
        Ok(())
    }

    /// Whether the device of a pass is on this server's roster, and so on every decryptor's.
    pub(super) async fn has_returned(
        &self,
        population: &Population,
        binding: &SlotBinding,
    ) -> Result<bool, Error> {
        let clients = clients::by_slot(&self.node.pool(), population.row, &[binding.slot]).await?;
        let commitment = clients.get(&binding.slot).map(|client| client.commitment.0);
        Ok(commitment == binding.commitment)
    }

    /// Puts a device back on each decryptor's roster, and last on this server's.
    pub(super) async fn bring_back(
        &self,
        population: &Population,
        binding: SlotBinding,
        decryptor_passes: Vec<Vec<u8>>,
    ) -> Result<(), Error> {
        if decryptor_passes.len() != population.descriptor.decryptor_count() {
            return Err(Refusal::invalid("a device needs a pass from each decryptor").into());
        }
        for ((role, mut client), pass) in
            self.decryptors.relay_clients(population)?.into_iter().zip(decryptor_passes)
        {
            let request = ReturnDeviceRequest {
                population_id: population.id.0.into(),
                slot: binding.slot,
                pass,
            };
            let Err(status) = client.return_device(request).await else { continue };
            let refusal = Refusal::from(status.clone());
            match refusal.reason {
                // A restore has made that decryptor forget the device, which it takes in a set all the same.
                Reason::NotEnrolled => {}
                Reason::InvalidTicket | Reason::ClientRevoked => return Err(refusal.into()),
                _ => return Err(failure(population, role)(status).into()),
            }
        }
        bring_back(&self.node, population, binding).await
    }
}
