use std::collections::BTreeMap;
use std::sync::Arc;

use ed25519_dalek::SigningKey;
use heli_api::{ClientConfig, Header, Reason, Refusal, ReportKey};
use heli_crypto::{Digest, Key, Slot};
use heli_task::{Name, Values};
use rand_core::CryptoRngCore;

use crate::Error;

/// One device's keys and its log of reports. They are saved together, so they are lost together.
pub struct Device {
    pub(crate) config: Arc<ClientConfig>,
    pub(crate) device_key: SigningKey,
    pub(crate) keys: Option<Keys>,
    pub(crate) log: BTreeMap<ReportId, Delivery>,
}

impl Device {
    pub fn new(config: Arc<ClientConfig>, rng: &mut impl CryptoRngCore) -> Self {
        Self { config, device_key: SigningKey::generate(rng), keys: None, log: BTreeMap::new() }
    }

    /// What registration gave, once it is complete.
    pub fn keys(&self) -> Option<&Keys> {
        self.keys.as_ref()
    }

    /// Logs a sealed report of `values`, unless the log has one for this round already.
    pub fn report(
        &mut self,
        task: &str,
        round: &str,
        values: &Values,
        rng: &mut impl CryptoRngCore,
    ) -> Result<(ReportId, Submission), Error> {
        let task = self.config.task(task).ok_or_else(|| Error::UnknownTask(task.to_owned()))?;
        let id = ReportId {
            task: task.digest(),
            round: round.parse().map_err(|_| Error::InvalidRound)?,
        };
        let witness = task.definition().witness(values)?;
        let Keys { slot, key, report_key } = self.keys.as_ref().ok_or(Error::NotRegistered)?;
        if self.log.contains_key(&id) {
            return Ok((id, Submission::Repeat));
        }
        let body = task.round(&id.round).encrypt(key, *slot, &witness, rng);
        let header = Header { task: id.task, slot: *slot, round: id.round.clone() };
        self.log.insert(id.clone(), Delivery::Pending(header.seal(report_key, &body, rng)));
        Ok((id, Submission::First))
    }

    pub fn delivery(&self, id: &ReportId) -> Option<&Delivery> {
        self.log.get(id)
    }

    /// The sealed reports that still have to be sent.
    pub fn pending(&self) -> impl Iterator<Item = (&ReportId, &[u8])> {
        self.log.iter().filter_map(|(id, delivery)| match delivery {
            Delivery::Pending(sealed) => Some((id, sealed.as_slice())),
            _ => None,
        })
    }

    /// Records the aggregator's verdict. Whatever it says, the round stays in the log.
    pub fn settle(&mut self, id: &ReportId, verdict: &Result<(), Refusal>) {
        let Some(delivery @ Delivery::Pending(_)) = self.log.get_mut(id) else {
            return;
        };
        match verdict {
            Ok(()) => *delivery = Delivery::Accepted,
            Err(refusal) if is_final(refusal.reason) => {
                *delivery = Delivery::Refused(refusal.reason)
            }
            Err(_) => {}
        }
    }
}

/// Whether the same bytes can never be accepted.
fn is_final(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
        MalformedReport
            | TooLarge
            | InvalidSeal
            | InvalidProof
            | Excluded
            | DuplicateReport
            | RoundClosed
            | RoundFull
    )
}

#[derive(Clone, Debug)]
pub struct Keys {
    pub slot: Slot,
    pub key: Key,
    pub report_key: ReportKey,
}

/// The very values that are hashed into a round's bases.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReportId {
    pub task: Digest,
    pub round: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Pending(Vec<u8>),
    Accepted,
    Refused(Reason),
}

/// Whose values are in the round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Submission {
    /// Those of this call.
    First,
    /// Those of an earlier call for the same round. This call's values were not used.
    Repeat,
}
