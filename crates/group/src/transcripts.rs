//! The challenges of many Merlin transcripts, hashed eight at a time.
//!
//! A verifier knows all of a proof's messages at once, so it writes them down as a script.
//! Scripts of one shape reach each permutation at the same byte, and can share it.
//! The framing is that of Merlin 1.0 on STROBE-128 1.0.2, and the `merlin` crate is the reference.

use std::{array, iter};

use heli_lanes::{KeccakState, LANES};
use merlin::Transcript;

use crate::Backend;

/// With fewer scripts than this, most lanes would be idle.
const FEWEST_IN_LANES: usize = 3;

/// The bytes of the state that take data between two permutations.
const RATE: usize = 166;

/// STROBE's flags for its operations `meta-AD`, `AD` and `PRF`.
const FRAMING: u8 = 0b1_0010;
const DATA: u8 = 0b0_0010;
const OUTPUT: u8 = 0b0_0111;

/// One step of a transcript, with its label.
#[derive(Clone, Copy)]
pub enum Move<'a> {
    /// Absorbs these bytes.
    Message(&'static [u8], &'a [u8]),
    /// Squeezes this many bytes.
    Challenge(&'static [u8], usize),
}

/// Plays one script, and gives the transcript at its end and all its challenges in a row.
pub fn play_script(protocol: &'static [u8], script: &[Move]) -> (Transcript, Vec<u8>) {
    let mut transcript = Transcript::new(protocol);
    let mut challenges = Vec::new();
    for step in script {
        match *step {
            Move::Message(label, message) => transcript.append_message(label, message),
            Move::Challenge(label, length) => {
                let start = challenges.len();
                challenges.resize(start + length, 0);
                transcript.challenge_bytes(label, &mut challenges[start..]);
            }
        }
    }
    (transcript, challenges)
}

impl Backend {
    /// Gives each script's challenges, as [`play_script`] does. It wipes no state, so the messages must be public.
    ///
    /// # Panics
    /// It may, unless the scripts differ only in the contents of their messages.
    pub fn challenges(self, protocol: &'static [u8], scripts: &[Vec<Move>]) -> Vec<Vec<u8>> {
        let mut all = Vec::with_capacity(scripts.len());
        for scripts in scripts.chunks(LANES) {
            match self {
                Self::Lanes(lanes) if scripts.len() >= FEWEST_IN_LANES => {
                    let challenges = play_in_lanes(lanes, protocol, scripts);
                    all.extend(challenges.into_iter().take(scripts.len()));
                }
                _ => all.extend(scripts.iter().map(|script| play_script(protocol, script).1)),
            }
        }
        all
    }
}

/// Spare lanes play the first script again.
fn play_in_lanes(
    backend: heli_lanes::Backend,
    protocol: &[u8],
    scripts: &[Vec<Move>],
) -> [Vec<u8>; LANES] {
    let first = &scripts[0];
    assert!(scripts.iter().all(|script| script.len() == first.len()), "scripts have one shape");
    let mut sponges = Sponges::new(backend);
    sponges.append(b"dom-sep", [protocol; LANES]);

    let mut challenges = [const { Vec::new() }; LANES];
    for (index, step) in first.iter().enumerate() {
        let message = |lane: usize| match (scripts.get(lane).unwrap_or(first)[index], *step) {
            (Move::Message(own_label, own), Move::Message(label, message))
                if own_label == label && own.len() == message.len() =>
            {
                own
            }
            (Move::Challenge(own_label, own), Move::Challenge(label, length))
                if own_label == label && own == length =>
            {
                &[]
            }
            _ => panic!("scripts have one shape"),
        };
        let messages = array::from_fn(message);
        match *step {
            Move::Message(label, _) => sponges.append(label, messages),
            Move::Challenge(label, length) => sponges.challenge(label, length, &mut challenges),
        }
    }
    challenges
}

/// Eight STROBE states that move in step.
struct Sponges {
    backend: heli_lanes::Backend,
    states: [KeccakState; LANES],
    /// The next byte of each state to be used.
    position: usize,
    /// One past where the current operation began, or 0 if that was before the last permutation.
    operation_start: u8,
}

impl Sponges {
    fn new(backend: heli_lanes::Backend) -> Self {
        let mut state = [0; 200];
        state[..6].copy_from_slice(&[1, RATE as u8 + 2, 1, 0, 1, 96]);
        state[6..18].copy_from_slice(b"STROBEv1.0.2");
        let mut sponges = Self { backend, states: [state; LANES], position: 0, operation_start: 0 };
        backend.permute(&mut sponges.states);
        sponges.begin(FRAMING);
        sponges.absorb([b"Merlin v1.0"; LANES]);
        sponges
    }

    fn append(&mut self, label: &[u8], messages: [&[u8]; LANES]) {
        self.frame(label, messages[0].len());
        self.begin(DATA);
        self.absorb(messages);
    }

    /// Appends `length` bytes to each of `outputs`. A byte that is read out is zeroed in the state.
    fn challenge(&mut self, label: &[u8], length: usize, outputs: &mut [Vec<u8>; LANES]) {
        self.frame(label, length);
        self.begin(OUTPUT);
        if self.position != 0 {
            self.permute();
        }
        self.advance(length, |lane, _, bytes| {
            outputs[lane].extend_from_slice(bytes);
            bytes.fill(0);
        });
    }

    /// Absorbs the label and the length that come before each message and challenge.
    fn frame(&mut self, label: &[u8], length: usize) {
        let length = u32::try_from(length).expect("a message is under 4 GiB");
        self.begin(FRAMING);
        self.absorb([label; LANES]);
        self.absorb([&length.to_le_bytes(); LANES]);
    }

    fn begin(&mut self, flags: u8) {
        let previous_start = self.operation_start;
        self.operation_start = self.position as u8 + 1;
        self.absorb([&[previous_start, flags]; LANES]);
    }

    fn absorb(&mut self, messages: [&[u8]; LANES]) {
        self.advance(messages[0].len(), |lane, offset, bytes| {
            for (byte, input) in iter::zip(bytes, &messages[lane][offset..]) {
                *byte ^= input;
            }
        });
    }

    /// Goes through the next `length` bytes of each state, and permutes whenever the rate is used up.
    ///
    /// `visit` gets a lane, how many bytes came before, and a run of that lane's bytes.
    fn advance(&mut self, length: usize, mut visit: impl FnMut(usize, usize, &mut [u8])) {
        let mut done = 0;
        while done < length {
            let count = (length - done).min(RATE - self.position);
            for (lane, state) in self.states.iter_mut().enumerate() {
                visit(lane, done, &mut state[self.position..][..count]);
            }
            done += count;
            self.position += count;
            if self.position == RATE {
                self.permute();
            }
        }
    }

    /// Pads each state as STROBE does, and permutes it.
    fn permute(&mut self) {
        for state in &mut self.states {
            state[self.position] ^= self.operation_start;
            state[self.position + 1] ^= 0x04;
            state[RATE + 1] ^= 0x80;
        }
        self.backend.permute(&mut self.states);
        self.position = 0;
        self.operation_start = 0;
    }
}
