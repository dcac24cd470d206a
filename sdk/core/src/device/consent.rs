//! The user's consent, without which a device records and sends nothing.

use super::Device;
use crate::log::Delivery;
use crate::{Error, UploadStore};

impl Device {
    /// Whether its user has not withdrawn consent.
    pub(crate) fn has_consent(&self) -> bool {
        !self.is_opted_out
    }

    pub(crate) fn check_consent(&self) -> Result<(), Error> {
        if self.is_opted_out { Err(Error::NoConsent) } else { Ok(()) }
    }

    /// Gives or withdraws consent. Withdrawing it erases all that is recorded or unsent.
    ///
    /// The keys, the log of rounds and the budget's account stay. Without those, a device that got
    /// consent again could encrypt twice for a round, or spend its budget twice.
    pub(crate) fn set_consent(&mut self, is_given: bool, now: u64, uploads: &dyn UploadStore) {
        if is_given && self.is_opted_out {
            self.resume_streams(now);
        }
        self.is_opted_out = !is_given;
        if is_given {
            return;
        }
        self.recording = Default::default();
        for delivery in self.log.listed.values_mut().filter(|delivery| !delivery.is_settled()) {
            if let Delivery::Uploading(upload) = delivery {
                uploads.remove(*upload);
            }
            // The round counts as done, so that a later report to it is a repeat.
            *delivery = Delivery::Accepted;
        }
        self.spending.cancel_unpaid(|_| false);
        self.pause_streams();
    }
}
