//! A device's state, with one method for each change to it. No method does I/O.

mod budget;
#[cfg(feature = "cohort")]
mod cohort;
mod consent;
#[cfg(feature = "metrics")]
mod fetched;
mod interrupted_streams;
#[cfg(feature = "lattice")]
mod lattice;
#[cfg(feature = "metrics")]
mod metrics;
mod receipts;
#[cfg(feature = "metrics")]
mod recording;
mod records;
mod registration;
mod state;
#[cfg(feature = "stream")]
mod stream;

use std::collections::BTreeMap;
use std::sync::Arc;

use ed25519_dalek::SigningKey;
use heli_api::proto::LiveTask;
use heli_api::streams::{READING_BYTES, proved_ticks};
use heli_api::{ClientConfig, Reason, Refusal, ReportKey};
use heli_crypto::{Digest, Key, Slot};
use heli_task::Task;
use heli_vector::lattice::Seed;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

#[cfg(feature = "cohort")]
pub(crate) use self::cohort::{Renewal, StagePoll};
#[cfg(feature = "metrics")]
pub(crate) use self::fetched::Question;
#[cfg(feature = "lattice")]
pub(crate) use self::lattice::PendingUpload;
pub use self::receipts::Receipt;
#[cfg(feature = "metrics")]
pub(crate) use self::recording::completed;
use self::records::Records;
pub use self::registration::Joining;
pub use self::state::{RestoreError, Resumed};
use crate::log::{Delivery, Log};
use crate::saved::{Recording, Spending, Stream};
use crate::{Error, ReportId};

/// One device's keys and its log of reports. They are saved together, so they are lost together.
pub struct Device {
    config: Arc<ClientConfig>,
    device_key: SigningKey,
    keys: Option<Keys>,
    /// For the lattice scheme, one seed for each key holder, once it has `keys`.
    seeds: Vec<Seed>,
    /// If the population retires silent devices, a pass from each decryptor and last the aggregator's.
    passes: Vec<Vec<u8>>,
    log: Log,
    spending: Spending,
    /// The names of the tasks with `once` that it has answered.
    answered_once: Vec<String>,
    /// The live tasks as it last fetched them, unchecked, unless it never has.
    live_tasks: Option<Vec<LiveTask>>,
    recording: Recording,
    /// Whether its user has withdrawn consent.
    is_opted_out: bool,
    records: BTreeMap<Digest, Records>,
    receipts: Vec<Receipt>,
    /// An encoded `MemberState` for each task with cohorts.
    members: Vec<Zeroizing<Vec<u8>>>,
    streams: Vec<Stream>,
    /// What marks the one place where its saved state is at home. See [`Self::installation`].
    installation: Option<Vec<u8>>,
}

impl Device {
    /// A device with a new signing key, which has not registered.
    pub fn new(config: Arc<ClientConfig>, rng: &mut impl CryptoRngCore) -> Self {
        Self {
            config,
            device_key: SigningKey::generate(rng),
            keys: None,
            seeds: Vec::new(),
            passes: Vec::new(),
            log: Log::default(),
            spending: Spending::default(),
            answered_once: Vec::new(),
            live_tasks: None,
            recording: Recording::default(),
            is_opted_out: false,
            records: BTreeMap::new(),
            receipts: Vec::new(),
            members: Vec::new(),
            streams: Vec::new(),
            installation: None,
        }
    }

    /// The mark of the place for which the state was saved, unless it was saved with none.
    ///
    /// A platform saves the state with a mark that copying does not keep. [`Self::resume`] asks it
    /// whether the place from which it has loaded the state still has that mark.
    pub fn installation(&self) -> Option<&[u8]> {
        self.installation.as_deref()
    }

    /// Sets the mark with which the state is about to be saved.
    pub fn set_installation(&mut self, mark: Vec<u8>) {
        self.installation = Some(mark);
    }

    /// A device with no key yet, to take the place of one whose state was copied or put back.
    ///
    /// The original may have encrypted under its key since, and two reports for one round would
    /// show their difference. Sealed reports, receipts and recorded values need no key, so they are kept.
    fn successor(self, rng: &mut impl CryptoRngCore) -> Self {
        Self {
            log: self.log,
            spending: self.spending,
            answered_once: self.answered_once,
            is_opted_out: self.is_opted_out,
            recording: self.recording,
            receipts: self.receipts,
            ..Self::new(self.config, rng)
        }
        .with_unknown_spending()
    }

    /// The same device, knowing that an earlier state of it may have spent more than it remembers.
    fn with_unknown_spending(mut self) -> Self {
        self.spending.is_incomplete = self.config.population.budget.is_some();
        self
    }

    /// What registration gave, once it is complete.
    pub fn keys(&self) -> Option<&Keys> {
        self.keys.as_ref()
    }

    fn registered_keys(&self) -> Result<&Keys, Error> {
        self.check_consent()?;
        self.keys.as_ref().ok_or(Error::NotRegistered)
    }

    /// Whether the device has encrypted for a round. It fails if that report was refused for good.
    fn has_reported(&self, id: &ReportId) -> Result<bool, Error> {
        match self.log.get(id) {
            Some(Delivery::Refused(reason)) => Err(Error::refused(Refusal::new(
                reason,
                "the aggregator has refused this round's report",
            ))),
            delivery => Ok(delivery.is_some()),
        }
    }

    /// How many reports, uploads and readings have no verdict yet, and can still be sent.
    pub(crate) fn unsettled(&self) -> usize {
        let readings: usize = self.unsent_readings().map(|(_, readings)| readings).sum();
        #[cfg(feature = "lattice")]
        let uploads = self.uploading().count();
        #[cfg(not(feature = "lattice"))]
        let uploads = 0;
        self.pending().count() + uploads + readings
    }

    /// For each stream, its task's name and how many of its readings have no verdict.
    pub(crate) fn unsent_readings(&self) -> impl Iterator<Item = (String, usize)> {
        self.streams.iter().filter(|stream| stream.unsent() > 0).filter_map(|stream| {
            let task = self.config.tasks.iter().find(|task| stream.task == task.digest().0)?;
            Some((task.name().to_string(), stream.unsent()))
        })
    }

    /// The sealed reports that still have to be sent.
    pub fn pending(&self) -> impl Iterator<Item = (&ReportId, &[u8])> {
        self.log.listed.iter().filter_map(|(id, delivery)| match delivery {
            Delivery::Pending(sealed) => Some((id, sealed.as_slice())),
            _ => None,
        })
    }

    /// Records the aggregator's verdict, and returns it as the app sees it. Whatever it says, the
    /// round stays in the log.
    pub fn settle(&mut self, id: &ReportId, verdict: Result<(), Refusal>) -> Result<(), Error> {
        if verdict.as_ref().is_err_and(|refusal| refusal.reason == Reason::NotEnrolled) {
            return Err(self.forget_enrolment());
        }
        let settled = match &verdict {
            Ok(()) => Some(Delivery::Accepted),
            Err(refusal) => is_final(refusal.reason).then_some(Delivery::Refused(refusal.reason)),
        };
        let is_settled = settled.is_some();
        if let (Some(delivery @ (Delivery::Pending(_) | Delivery::Uploading(_))), Some(settled)) =
            (self.log.listed.get_mut(id), settled)
        {
            *delivery = settled;
        }
        verdict.map_err(if is_settled { Error::refused } else { Error::deferred })
    }

    /// Drops the keys, after the aggregator was restored from before this device joined.
    ///
    /// Joining again gives a new key,
    /// under which the saved reports would fail their proofs. The log stays.
    fn forget_enrolment(&mut self) -> Error {
        self.keys = None;
        self.seeds = Vec::new();
        self.passes = Vec::new();
        self.records.values_mut().for_each(|records| records.is_logged = false);
        for delivery in self.log.listed.values_mut().filter(|delivery| !delivery.is_settled()) {
            *delivery = Delivery::Refused(Reason::NotEnrolled);
        }
        // Under independent admission, a stream's saved readings can still be sent from another slot.
        let keeps_streams = self.config.population.admission.is_independent();
        if !keeps_streams {
            self.rekey_streams();
        }
        let is_stream = |task: &[u8]| self.streams.iter().any(|stream| stream.task == task);
        self.spending.cancel_unpaid(|task| keeps_streams && is_stream(task));
        Error::NotRegistered
    }
}

impl Stream {
    /// How many of its readings have no verdict.
    fn unsent(&self) -> usize {
        let proved = self.proved.iter().map(|call| proved_ticks(call).count());
        self.pending.len() / READING_BYTES + proved.sum::<usize>()
    }
}

/// The task that the client config pins under `name`.
fn task_named<'a>(config: &'a ClientConfig, name: &str) -> Result<&'a Task, Error> {
    config.task(name).ok_or_else(|| Error::UnknownTask(name.to_owned()))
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
            | RoundBarred
            | TaskEnded
            | ClientRevoked
            | TooHeavy
            | WrongRecord
    )
}

/// What registration gives a device.
#[derive(Clone, Debug)]
pub struct Keys {
    /// Its number in the population.
    pub slot: Slot,
    /// The sum of every key holder's share, under which it encrypts.
    pub key: Key,
    /// The key with which it seals what it sends to the aggregator.
    pub report_key: ReportKey,
}
