//! An upload with its proof from an enrolled client, a query to a decryptor, and a decryptor's release.
#![no_main]

use std::sync::LazyLock;

use heli_api::{Header, ReportKey, SealedReport, Upload};
use heli_crypto::Digest;
use heli_fuzz::{bent, rng};
use heli_vector::NormEncoding;
use heli_vector::lattice::{
    ChunkSum, Parameters, Release, Round, Secret, Seed, Seeds, answer_query,
};

static SEED: LazyLock<Seed> = LazyLock::new(|| Seed([1; 32].into()));

static PARAMETERS: LazyLock<Parameters> = LazyLock::new(|| {
    Parameters::for_norm(NormEncoding::new(3, 1.0, Some(5), Some(1.0)).unwrap(), 10).unwrap()
});

fn round() -> Round {
    PARAMETERS.round(Digest([0; 32]), b"1")
}

/// The bodies of an upload's ciphertext and of its proof, and the release that opens it.
static HONEST: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let seeds = Seeds { aggregator: &SEED, decryptors: &[] };
    let parts = round().with_norm().unwrap().encrypt_and_prove(0, seeds, &[1, 2, 3, 4], &mut rng());
    let body = |index: usize| [&[0; 16], &(index as u32).to_le_bytes()[..], &parts[index]].concat();
    let release = round().release(Secret::derive(round().id(), [SEED.clone()]), &[0; 32]);
    [body(0), body(1), release.encode()]
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let key = ReportKey([9; 32].into());
    let (chunk_edits, rest) = bytes.split_at(bytes.len() / 3);
    let (proof_edits, release_edits) = rest.split_at(rest.len() / 2);
    let header = Header { task: Digest([0; 32]), slot: 0, round: "1".parse().unwrap() };
    let chunk = header.seal(&key, &bent(&HONEST[0], chunk_edits), &mut rng());
    let proof = header.seal(&key, &bent(&HONEST[1], proof_edits), &mut rng());
    let [chunk, proof] = [&chunk, &proof].map(|sealed| SealedReport::decode(sealed).unwrap());
    let Ok(mut upload) = Upload::begin(&chunk, *PARAMETERS, key) else { return };
    let Ok(()) = upload.push(&proof) else { return };
    assert!(upload.is_whole() && upload.push(&proof).is_err());

    if let Ok(unconfirmed) = round().with_norm().unwrap().verify(0, &SEED, &upload.chunks()) {
        assert_eq!(upload.chunks(), [&HONEST[0][20..], &HONEST[1][20..]]);
        let answer = answer_query(round().id(), &SEED, &bent(unconfirmed.query(), release_edits));
        let _ = unconfirmed.confirm(&[answer.unwrap_or(release_edits.into())]);
    }

    let mut sum = ChunkSum::zero(&PARAMETERS, 0);
    sum.add(upload.chunk(0)).unwrap();
    if let Ok(release) = Release::decode(&PARAMETERS, &bent(&HONEST[2], release_edits))
        && let Ok(totals) = round().open(vec![sum], &[release], 1)
    {
        let _ = PARAMETERS.encoding().decode(&totals, 1, 1);
    }
});
