//! Reports and releases of a party that lies, for tests.

use rand_core::CryptoRngCore;

use crate::proof::{self, Statement, Subject};
use crate::{Key, Round, Slot, SlotSet};

impl Round {
    /// A report that is right in every way, except that `wires` may break the circuit's rules.
    pub fn encrypt_any(
        &self,
        key: &Key,
        slot: Slot,
        wires: &[u64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let circuit = &self.circuit.for_any_wires();
        proof::prove(
            &Statement { round: self, circuit, subject: Subject::Report(slot) },
            key,
            wires,
            rng,
        )
    }

    /// A release whose `wires` may break the rules. They are the bits of each noise bound less its
    /// sample.
    pub fn release_any(
        &self,
        key_sum: &Key,
        set: &SlotSet,
        wires: &[u64],
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let mut rest = wires;
        let mut release = Vec::new();
        for piece in self.pieces() {
            let circuit = &piece.round.circuit.for_any_wires();
            let wires = rest.split_off(..circuit.wire_count()).expect("a value for each wire");
            let statement = Statement { circuit, ..piece.statement(set) };
            release.extend(proof::prove(&statement, key_sum, wires, rng));
        }
        release
    }
}
