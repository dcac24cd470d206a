//! The decryptors' time, as the aggregator passes it on to devices.
//!
//! The aggregator can hold a newer time back, but cannot make one up. So it is never later than the
//! true time while one decryptor is honest, whatever a device's own clock says.

use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, Digest};

use crate::field::is_signed_by;
use crate::proto::SignedTime;
use crate::{Descriptor, Refusal, Role};

impl SignedTime {
    /// A decryptor's word that `time` has come.
    pub fn new(time: u64, population: Digest, decryptor: &SigningKey) -> Self {
        Self { time, signature: decryptor.sign(signed(population, time).as_ref()).to_vec() }
    }

    /// Whether the population's decryptor in `role` has signed it.
    pub fn is_from(&self, role: Role, population: &Descriptor) -> bool {
        let key = &population.holder(role).signing_key;
        is_signed_by(key, &signed(population.id(), self.time), &self.signature)
    }

    /// The earliest of `times`, which must have one from each decryptor, in order.
    pub fn earliest(times: &[Self], population: &Descriptor) -> Result<u64, Refusal> {
        let mut earliest = u64::MAX;
        for (index, role) in population.decryptors().enumerate() {
            let holds = |own: &&Self| own.is_from(role, population);
            let unsigned = || Refusal::invalid(format!("the time is not signed by the {role}"));
            earliest = earliest.min(times.get(index).filter(holds).ok_or_else(unsigned)?.time);
        }
        Ok(earliest)
    }
}

fn signed(population: Digest, time: u64) -> Canonical {
    Canonical::new("time").bytes(population).number(time)
}
