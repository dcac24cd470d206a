//! Frozen bytes of everything that is hashed, signed, sent or kept on a device. A difference from
//! `vectors/v1.json` breaks clients in the field.

use std::sync::Arc;

use ed25519_dalek::Signer;
use ed25519_dalek::SigningKey;
use heli_api::Application;
use heli_api::proto::{DeviceSecrets, RegisterRequest};
use heli_api::proto::{EnrollResponse, Receipt, RegisterResponse};
use heli_api::{ClientConfig, Header, ReleaseRequest, Role, SealedReport, Ticket};
use heli_crypto::{
    Aggregate, CollectorSecret, Key, Mask, Noise, Report, SlotSet, Weight, verify_batch,
};
use heli_sdk_core::{Device, RestoreError, RoundChoice, Submission};
use heli_service::Secrets;
use heli_task::{Definition, Task, Values};
use heli_vector::lattice::{Secret, Seed};
use prost::Message;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::harness::name;

const SLOT: u32 = 70_000;
/// Its claims are `{"aud":"d"}`.
const CREDENTIAL: &str = "e30.eyJhdWQiOiJkIn0.";

fn config() -> Arc<ClientConfig> {
    Arc::new(ClientConfig::from_json(include_str!("../../vectors/client-config-v1.json")).unwrap())
}

fn frozen() -> Value {
    serde_json::from_str(include_str!("../../vectors/v1.json")).unwrap()
}

fn frozen_bytes(field: &str) -> Vec<u8> {
    hex::decode(frozen()[field].as_str().unwrap()).unwrap()
}

fn values() -> Values {
    Values::new()
        .set("crashed", true)
        .set("a", false)
        .set("b", true)
        .set("os", "linux")
        .set("hours", -3)
}

/// For the second task, which has every key that a task file can have.
fn every_value() -> Values {
    let flags = Values::from_iter([("paid", true), ("a", false), ("b", true)]);
    flags.set("hours", 0.5).set("age", 6).set("pair", [2, 1]).set("snp", 2)
}

/// The output's index, negated.
fn fixed_noise(task: &Task) -> Noise {
    let circuit = task.definition().metrics().unwrap().circuit();
    let samples = Vec::from_iter((0..circuit.output_count() as i64).map(|output| -output));
    Noise::new(circuit, &samples).unwrap()
}

/// The aggregator's secret and signing key are all ones, and the decryptor's all twos.
fn server(byte: u8) -> (Secrets, SigningKey) {
    (Secrets::new(&[byte; 32]), SigningKey::from_bytes(&[byte; 32]))
}

/// A vector task's digest, an upload under `share` alone, and the digest of that share's release.
fn vector_round(share: &Key) -> Value {
    let file = "name = 'v'\nschedule = 'manual'\nmax_clients = 9\nprivacy = { min_participants = 3, max_dropout = 0.5 }\n\
                vector = { length = 3, clip = 1.5, bits = 12, max_weight = 7 }";
    let task = Task::new(&config().population.id(), Definition::from_stored(file).unwrap());
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let header = Header { task: task.digest(), slot: SLOT, round: name("r1") };
    let round = task.of_kind::<heli_task::LatticePlan>().unwrap().round(&header.round);
    let secret = Secret::derive(round.id(), [Seed::of_share(share)]);
    let encoding = heli_vector::LevelEncoding::new(3, 12, Some(1.5), Some(7)).unwrap();
    let words = encoding.encode(heli_vector::Floats::Double(&[0.1, -2.0, 0.0]), 3, rng).unwrap();
    let (_, upload) = header.seal_upload(
        &server(1).0.report_key(SLOT, 0),
        round.encrypt(&secret, words, rng),
        rng,
    );
    json!([
        task.digest().to_string(),
        hex::encode(upload),
        hex::encode(heli_api::report_hash(&round.release(secret, &[0; 32]).encode()))
    ])
}

/// Leaves the device with committed records and a receipt.
fn commit_and_report(mut device: Device, aggregator: &Secrets, signing_key: &SigningKey) -> Device {
    let task = &config().tasks[1];
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (id, _) =
        device.commit("every-key", &[("r1".into(), every_value())], rng).unwrap().unwrap();
    device.settle_commitment(id, Ok(())).unwrap();
    let (id, _) = device
        .report("every-key", RoundChoice::Named("r1".into()), &every_value(), 0, rng)
        .unwrap();
    let sealed =
        SealedReport::decode(device.pending().find(|(pending, _)| **pending == id).unwrap().1)
            .unwrap();
    let receipt = Receipt::unsigned(
        &sealed.header,
        &sealed
            .open(task.definition().metrics().unwrap(), &aggregator.report_key(SLOT, 0))
            .unwrap(),
    );
    device.keep_receipt(&id, receipt.signature(signing_key)).unwrap();
    device.settle(&id, Ok(())).unwrap();
    device
}

#[test]
fn every_party_writes_the_frozen_bytes() {
    let config = config();
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let (aggregator, aggregator_key) = server(1);
    let (decryptor, decryptor_key) = server(2);
    let population = config.population.id();
    let task = &config.tasks[0];
    let device_key = ed25519_dalek::SigningKey::generate(&mut rng.clone());
    let mut device = Device::new(config.clone(), rng);

    // What an SDK of the first release sends, which has no HPKE key.
    let signed = Application::signed(Role::Decryptor, population, CREDENTIAL, None);
    let application = heli_api::proto::Application {
        population_id: population.0.into(),
        credential: CREDENTIAL.into(),
        device_key: device_key.verifying_key().to_bytes().into(),
        signature: device_key.sign(signed.as_ref()).to_vec(),
        hpke_key: Vec::new(),
    };
    let register = RegisterRequest { application: Some(application), ..RegisterRequest::default() };
    let share = decryptor.shares.share(SLOT);
    let salt = decryptor.identity_salt(SLOT);
    let ticket = Ticket {
        slot: SLOT,
        identity_hash: Ticket::hash_identity(&salt, "ann"),
        device_key: register.application.clone().unwrap().device_key.try_into().unwrap(),
        share_commitment: share.commit().encode(),
        weight: Weight::new(3).unwrap(),
    };
    let ticket = Some(ticket.sign(&decryptor_key, population));
    let registered = RegisterResponse {
        ticket,
        identity_salt: salt.into(),
        share: share.encode().to_vec(),
        sealed: None,
    };
    let enrolled = EnrollResponse {
        share: aggregator.shares.share(SLOT).encode().to_vec(),
        report_key: aggregator.report_key(SLOT, 0).0.to_vec(),
        sealed: None,
    };

    // Today's SDK gets the same secrets sealed, and must end in the same state.
    let mut joining = device.joining(&mut rand::thread_rng()).unwrap();
    let application = joining.register_request(CREDENTIAL).application.unwrap();
    let [device_key, hpke_key] =
        [&application.device_key, &application.hpke_key].map(|key| key.first_chunk().unwrap());
    let seal = |share: &[u8], report_key: &[u8], server| {
        let secrets = DeviceSecrets {
            share: share.into(),
            report_key: report_key.into(),
            ..DeviceSecrets::default()
        };
        secrets.seal(device_key, hpke_key, population, server).ok()
    };
    let sealed = seal(&registered.share, &[], &decryptor_key);
    joining.add_registration(RegisterResponse { sealed, ..registered.clone() }).unwrap();
    let sealed = seal(&enrolled.share, &enrolled.report_key, &aggregator_key);
    device.finish_registration(&joining, EnrollResponse { sealed, ..enrolled.clone() }).unwrap();
    device.report("vectors", RoundChoice::Named("r1".into()), &values(), 0, rng).unwrap();

    let request = ReleaseRequest {
        task: task.clone(),
        round: name("r1"),
        set: SlotSet::from_iter([SLOT]),
        attempt: 1,
        reports: None,
    };
    let every_key = &config.tasks[1];
    let key = &aggregator.shares.share(SLOT) + &share;
    let round = every_key.metrics().unwrap().round(&request.round);
    let witness = every_key.definition().metrics().unwrap().witness(&every_value()).unwrap();
    let plain_report = device.pending().next().unwrap().1.to_vec();
    let plain_state = device.save();
    let written = json!({
        "population_id": population.to_string(),
        "task_digest": task.digest().to_string(),
        "register_request": hex::encode(register.encode_to_vec()),
        "register_response": hex::encode(registered.encode_to_vec()),
        "enroll_response": hex::encode(enrolled.encode_to_vec()),
        "report": hex::encode(plain_report),
        "device_state": hex::encode(plain_state),
        "audited_device_state": hex::encode(commit_and_report(device, &aggregator, &aggregator_key).save()),
        "release_request": hex::encode(request.sign(&aggregator_key, population).encode_to_vec()),
        "release": hex::encode(request.answer(&request.task.metrics().unwrap().round(&request.round), &share, &Noise::none(), &decryptor_key, rng).encode_to_vec()),
        "vector": vector_round(&share),
        "every_key_body": hex::encode(round.encrypt(&key, SLOT, &witness, rng)),
        "every_key_release": hex::encode(round.release(&share, &request.set, &fixed_noise(every_key), rng)),
    });
    assert!(written == frozen(), "now written:\n{written:#}");
    assert_eq!(config.to_json(), include_str!("../../vectors/client-config-v1.json"));
}

#[test]
fn the_frozen_report_and_release_open_to_their_values() {
    let config = config();
    let rng = &mut rand::thread_rng();
    let aggregator = server(1).0;
    let decryptor = server(2).0;
    let request = Message::decode(&*frozen_bytes("release_request")).unwrap();
    let request = ReleaseRequest::verify(request, &config.population).unwrap();
    let task = &request.task;
    let round = &request.round;
    let round = task.metrics().unwrap().round(round);
    let own = aggregator.shares.share(SLOT);
    let theirs = decryptor.shares.share(SLOT).commit();

    let body = SealedReport::decode(&frozen_bytes("report"))
        .unwrap()
        .open(task.definition().metrics().unwrap(), &aggregator.report_key(SLOT, 0))
        .unwrap();
    let report = Report::decode(&round, SLOT, &(own.commit() + theirs).encode(), &body).unwrap();
    let mut sum = Aggregate::empty(&round);
    sum.add(&verify_batch(&round, vec![report], rng).remove(0).unwrap());
    let release = Message::decode(&*frozen_bytes("release")).unwrap();
    let (claimed, mask) = request
        .verify_answer(&round, &release, (&config.population, Role::Decryptor), rng)
        .unwrap();
    assert_eq!(claimed, theirs);
    let masks = [Mask::own(&round, &own, &Noise::none()), mask];
    assert_eq!(sum.open(&round, &masks, 1), Ok(vec![1, 0, 1, 0, 0, 1, 9]));
}

#[test]
fn the_frozen_report_with_every_key_opens_to_its_values_and_the_noise() {
    let config = config();
    let rng = &mut rand::thread_rng();
    let set = SlotSet::from_iter([SLOT]);
    let task = &config.tasks[1];
    let [own, theirs] = [1, 2].map(|byte| server(byte).0.shares.share(SLOT));
    let round = task.metrics().unwrap().round(&name("r1"));
    let commitment = own.commit() + theirs.commit();

    let report =
        Report::decode(&round, SLOT, &commitment.encode(), &frozen_bytes("every_key_body"));
    let mut sum = Aggregate::empty(&round);
    sum.add(&verify_batch(&round, vec![report.unwrap()], rng).remove(0).unwrap());
    let masks = [
        Mask::verify(
            &round,
            &own.commit(),
            &set,
            &round.release(&own, &set, &fixed_noise(task), rng),
            rng,
        )
        .unwrap(),
        Mask::verify(&round, &theirs.commit(), &set, &frozen_bytes("every_key_release"), rng)
            .unwrap(),
    ];
    let collector = CollectorSecret(Key::decode(&[3; 32]).unwrap());
    assert_eq!(task.definition().collector().unwrap().to_string(), collector.public().to_string());
    let totals = collector
        .open(task.definition().metrics().unwrap().circuit(), &sum.seal(&masks), 1, 2)
        .unwrap();
    let exact = Vec::from_iter(totals.iter().zip(0..).map(|(total, output)| total + 2 * output));
    // `hours` is 20 steps above its minimum.
    let by_metric: [&[i64]; 9] = [
        &[0, 1],
        &[0, 1],
        &[0, 1, 0],
        &[20, 400],
        &[6, 1],
        &[2, 1],
        &[0, 0, 20, 400],
        &[36, 120, 400, 20],
        &[0, 0, 1, 0, 0, 0, 0, 0, 1],
    ];
    assert_eq!(exact, by_metric.concat());
}

#[test]
fn the_frozen_state_opens_whole_and_no_damaged_one_does() {
    let state = frozen_bytes("device_state");
    let mut device = Device::restore(config(), &state).unwrap();
    assert_eq!(
        device
            .report(
                "vectors",
                RoundChoice::Named("r1".into()),
                &values(),
                0,
                &mut rand::thread_rng()
            )
            .unwrap()
            .1,
        Submission::Repeat
    );
    assert_eq!(device.pending().next().unwrap().1, frozen_bytes("report"));

    for at in 0..state.len() {
        let mut flipped = state.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &state[..at]] {
            assert_eq!(Device::restore(config(), damaged).err(), Some(RestoreError::Damaged));
        }
    }
}

#[test]
fn the_frozen_audited_state_keeps_its_records_and_its_receipt() {
    let mut device = Device::restore(config(), &frozen_bytes("audited_device_state")).unwrap();
    let mut commit =
        |values| device.commit("every-key", &[("r1".into(), values)], &mut rand::thread_rng());
    assert!(
        commit(every_value()).unwrap().is_none() && commit(every_value().set("snp", 1)).is_err()
    );
    let receipt = Receipt::decode(&*device.receipts("every-key").unwrap()[0].to_bytes()).unwrap();
    assert!(receipt.is_signed_by(&config().population.aggregator.signing_key));
}

#[test]
fn the_frozen_transcript_passes() {
    let config =
        ClientConfig::from_json(include_str!("../../vectors/transcript-config-v1.json")).unwrap();
    let verified =
        heli_audit::verify(&include_bytes!("../../vectors/v1.transcript")[..], &config).unwrap();
    assert_eq!((verified.outcome.totals, verified.log.size), (vec![2, 60], 6));
}

#[test]
fn a_newer_state_is_not_taken_for_a_damaged_one() {
    let checksum = heli_crypto::Canonical::new("device state")
        .bytes(config().population.id())
        .bytes([255])
        .digest();
    let newer = [&[255][..], &checksum.0].concat();
    assert_eq!(Device::restore(config(), &newer).err(), Some(RestoreError::Version(255)));
}
