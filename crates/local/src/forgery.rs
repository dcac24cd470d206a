//! Uploads with which a client tries to spoil a round of a vector with a norm.

use futures::stream;
use heli_api::proto::vector_service_client::VectorServiceClient;
use heli_api::{Header, Refusal};
use heli_task::{LatticePlan, Name, Task};
use heli_vector::Floats;
use heli_vector::lattice::{Seed, Seeds};
use rand::RngCore;
use rand::rngs::OsRng;

use crate::MaliciousClient;

/// How many times the norm an oversized vector measures. An accepted one measures less.
const OVERSIZE: i64 = 3;

/// A way to cheat in an upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forgery {
    /// Random bytes in place of the ciphertext.
    Junk,
    /// A vector of three times the norm, proved as an honest client would prove it.
    Oversized,
    /// That vector, with a proof that is made from a short one.
    FalseProof,
    /// A short vector, under a key that a decryptor has no share of.
    OtherKey,
}

impl Forgery {
    /// Every forgery.
    pub const ALL: [Self; 4] = [Self::Junk, Self::Oversized, Self::FalseProof, Self::OtherKey];
}

impl MaliciousClient {
    /// Uploads a forgery to a round of `task`, which has a norm, and returns the aggregator's verdict.
    pub async fn forge(&self, task: &Task, round: &Name, forgery: Forgery) -> Result<(), Refusal> {
        let plan = task.of_kind::<LatticePlan>().expect("a task with a vector");
        let proved = plan.round(round).with_norm().expect("a task with a norm");
        let rng = &mut OsRng;
        let length = plan.encoding.length();
        let weight = plan.encoding.max_weight().unwrap_or(1);
        let at_the_norm = proved.encoding().encode(Floats::Double(&vec![f64::MAX; length]), weight);
        let mut words = at_the_norm.expect("finite values").words;
        let short = proved.plaintext(&words, rng);
        words[..length].iter_mut().for_each(|word| *word *= OVERSIZE);
        let long = proved.plaintext(&words, rng);

        let mut seeds = self.seeds.clone();
        if forgery == Forgery::OtherKey {
            seeds[0] = Seed([0; 32].into());
        }
        let (aggregator, decryptors) = seeds.split_last().expect("a seed from each server");
        let seeds = Seeds { aggregator, decryptors };
        let (encrypted, claimed) = match forgery {
            Forgery::Junk | Forgery::OtherKey => (&short, &short),
            Forgery::Oversized => (&long, &long),
            Forgery::FalseProof => (&long, &short),
        };
        let mut chunks = proved.encrypt(seeds, encrypted);
        if forgery == Forgery::Junk {
            chunks.iter_mut().for_each(|chunk| rng.fill_bytes(chunk));
        }
        chunks.push(proved.prove(self.keys.slot, seeds, &chunks, claimed, rng));

        let header = Header { task: task.digest(), slot: self.keys.slot, round: round.clone() };
        let (_, sealed) = header.seal_upload(&self.keys.report_key, chunks.into_iter(), rng);
        let messages = stream::iter(header.cut_upload(&plan.parameters, sealed.into()));
        VectorServiceClient::new(self.aggregator.clone()).upload_vector(messages).await?;
        Ok(())
    }
}
