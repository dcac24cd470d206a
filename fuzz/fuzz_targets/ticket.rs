//! Any bytes as a decryptor's answer to `Register`.

#![no_main]

use heli_api::{Application, Role, Ticket, proto};
use heli_crypto::Backend;
use heli_fuzz::CONFIG;
use prost::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(proto::RegisterResponse { ticket: Some(ticket), .. }) = Message::decode(bytes)
        && let Ok(ticket) = Ticket::verify(&ticket, &CONFIG.population, Role::Decryptor)
    {
        assert_eq!(ticket.slot, 70_000, "only the frozen ticket is signed");
    }
    if let Ok(proto::EnrollRequest { application, .. }) = Message::decode(bytes)
        && let Ok(Application { signed, .. }) = Application::read(application, Role::Decryptor)
    {
        Backend::current().all_hold(&[signed], &mut rand::thread_rng());
    }
});
