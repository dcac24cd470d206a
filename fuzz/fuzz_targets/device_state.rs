//! A device's saved state. Its checksum has no key, so the target gives each input a good one.
#![no_main]

use std::sync::{Arc, LazyLock};

use heli_api::ClientConfig;
use heli_crypto::Canonical;
use heli_fuzz::{RELEASED, rng};
use heli_sdk_core::{Device, RoundChoice};
use heli_task::{Values, Vector};

static CONFIG: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| Arc::new(RELEASED.clone()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let checksum =
        Canonical::new("device state").bytes(CONFIG.population.id()).bytes(bytes).digest();
    let Ok(mut device) = Device::restore(CONFIG.clone(), &[bytes, &checksum.0].concat()) else {
        return;
    };
    let saved = device.save();
    assert_eq!(Device::restore(CONFIG.clone(), &saved).unwrap().save(), saved);

    let round = || RoundChoice::Named("2".into());
    let _ = (device.pending().count(), device.uploading().count(), device.receipts("survey"));
    let _ = device.report("survey", round(), &Values::new(), 0, &mut rng());
    let _ = device.poll_stage("masks", round(), None, &mut rng());
    let _ = device.report_vector(
        "lattice",
        round(),
        &Vector::new([1, 2, 3]),
        0,
        |_, _| Ok(()),
        &mut rng(),
    );
});
