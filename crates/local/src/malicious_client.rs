use std::sync::Arc;

use anyhow::Context;
use heli_admin::TrialIssuer;
use heli_api::proto::SubmitReportsRequest;
use heli_api::proto::aggregator_service_client::AggregatorServiceClient;
use heli_api::{ClientConfig, Header, Refusal, call};
use heli_crypto::Weight;
use heli_group::Point;
use heli_group::Scalar;
use heli_sdk_core::{Device, Keys};
use heli_task::{Name, Task};
use heli_vector::lattice::Seed;
use rand::thread_rng;
use tonic::transport::Channel;

/// A client that has joined properly, and then does what the SDK never would.
pub struct MaliciousClient {
    /// The slot and the keys that it got when it joined.
    pub keys: Keys,
    /// The seed of each decryptor for vectors, and last the aggregator's.
    pub seeds: Vec<Seed>,
    pub(crate) aggregator: Channel,
    /// The device, as it was when it had joined.
    pub state: Vec<u8>,
}

impl MaliciousClient {
    /// Joins the population as an honest device would.
    pub async fn join(
        config: &ClientConfig,
        issuer: &TrialIssuer,
        subject: &str,
    ) -> anyhow::Result<Self> {
        Self::join_weighted(config, issuer, subject, Weight::MIN).await
    }

    /// Joins the population with credentials that give it a weight.
    pub async fn join_weighted(
        config: &ClientConfig,
        issuer: &TrialIssuer,
        subject: &str,
        weight: Weight,
    ) -> anyhow::Result<Self> {
        let credential = |audience| issuer.weighted_credential(subject, audience, weight);
        let population = &config.population;
        let channel = config.aggregator.channel()?;
        let mut device = Device::new(Arc::new(config.clone()), &mut thread_rng());

        let mut joining = device.joining(&mut thread_rng()).context("a new device has keys")?;
        let for_aggregator = credential(&population.aggregator.audience);
        let enrolment = if population.admission.is_independent() {
            for (role, endpoint) in population.decryptors().zip(&config.decryptors) {
                let request =
                    joining.register_request(&credential(&population.holder(role).audience));
                joining.add_registration(call(endpoint.channel()?, request).await?)?;
            }
            call(channel.clone(), joining.enroll_request(&for_aggregator)).await?
        } else {
            joining
                .add_relayed(call(channel.clone(), joining.join_request(&for_aggregator)).await?)?
        };
        device.finish_registration(&joining, enrolment)?;
        let keys = device.keys().context("registration left no keys")?.clone();
        let seeds = device.vector_seeds().context("registration left no seeds")?;
        Ok(Self {
            keys,
            seeds: seeds.all().cloned().collect(),
            aggregator: channel,
            state: device.save().to_vec(),
        })
    }

    /// An honest ciphertext and proof, as often as it is asked for one. The circuit's inputs past
    /// those given, which count adjusted values, are zero.
    pub fn body(&self, task: &Task, round: &Name, inputs: &[u64]) -> Vec<u8> {
        let task = task.metrics().expect("a task with metrics");
        let circuit = task.circuit();
        let mut inputs = inputs.to_vec();
        inputs.resize(circuit.input_count(), 0);
        let witness = circuit.assign(&inputs).expect("inputs in range");
        task.round(round).encrypt(&self.keys.key, self.keys.slot, &witness, &mut thread_rng())
    }

    /// A report that has 2^60 where its first input is, under the proof of an honest one. With
    /// rules, which zeros may break, it is only a proper report's length of zeros.
    pub fn stuffed_body(&self, task: &Task, round: &Name) -> Vec<u8> {
        let plan = task.metrics().expect("a task with metrics");
        let circuit = plan.circuit();
        let length = plan.report_len();
        if !task.definition().rules().is_empty() {
            return vec![0; length];
        }
        let mut inputs = vec![0; circuit.input_count()];
        let mut body = self.body(task, round, &inputs);
        body.resize(length, 0);
        inputs[0] = 1;
        let with_one = self.body(task, round, &inputs);

        let point = |bytes| Point::decode(&bytes).expect("an honest element");
        let elements = body.as_chunks_mut().0.iter_mut().take(circuit.element_count());
        for (element, one) in elements.zip(with_one.as_chunks().0) {
            let zero = point(*element);
            let one = point(*one);
            *element = (zero + Scalar::from(1u64 << 60) * (one - zero)).encode();
        }
        body
    }

    /// Seals any `body` as its report for a round.
    pub fn seal(&self, task: &Task, round: &Name, body: &[u8]) -> Vec<u8> {
        let header = Header { task: task.digest(), slot: self.keys.slot, round: round.clone() };
        header.seal(&self.keys.report_key, body, &mut thread_rng())
    }

    /// Sends any bytes at all, in one call.
    pub async fn send(&self, reports: Vec<Vec<u8>>) -> Result<Vec<Result<(), Refusal>>, Refusal> {
        let mut aggregator = AggregatorServiceClient::new(self.aggregator.clone());
        let response = aggregator.submit_reports(SubmitReportsRequest { reports }).await?;
        Ok(response
            .into_inner()
            .verdicts
            .into_iter()
            .map(|verdict| verdict.into_result())
            .collect())
    }
}
