//! Ciphertexts and their tags add up. Each is padded with `F(tick) - F(tick + 1)`, so a run of ticks
//! is padded by its two ends alone.

use std::ops::Range;

use subtle::ConstantTimeEq;

use crate::Malformed;
use crate::hash::{Hash, tweak};

pub type Tick = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub tick: Tick,
    pub ciphertext: u64,
    /// Only the decryptor can check it.
    pub tag: u128,
}

/// The sum of some of one stream's readings, each counted once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readings {
    runs: Vec<Range<Tick>>,
    pub ciphertext: u128,
    pub tag: u128,
}

impl Readings {
    /// Tags add up, so a tick that was in two runs would count twice.
    pub fn new(runs: Vec<Range<Tick>>, ciphertext: u128, tag: u128) -> Result<Self, Malformed> {
        match runs.iter().all(|run| !run.is_empty())
            && runs.is_sorted_by(|one, next| one.end < next.start)
        {
            true => Ok(Self { runs, ciphertext, tag }),
            false => Err(Malformed("a stream's runs of ticks must ascend, with gaps between them")),
        }
    }

    /// Returns false, and changes nothing, unless its tick is after all that are here.
    pub fn push(&mut self, Reading { tick, ciphertext, tag }: Reading) -> bool {
        let Some(end) = tick.checked_add(1) else { return false };
        self.append(&Self { runs: Vec::from([tick..end; 1]), ciphertext: ciphertext.into(), tag })
    }

    /// Like [`push`](Self::push).
    pub fn append(&mut self, later: &Self) -> bool {
        let mut runs = later.runs.iter().cloned().peekable();
        if let Some(last) = self.runs.last_mut() {
            if runs.peek().is_some_and(|first| first.start < last.end) {
                return false;
            }
            last.end =
                runs.next_if(|first| first.start == last.end).map_or(last.end, |first| first.end);
        }
        self.runs.extend(runs);
        self.ciphertext = self.ciphertext.wrapping_add(later.ciphertext);
        self.tag = self.tag.wrapping_add(later.tag);
        true
    }

    pub fn runs(&self) -> &[Range<Tick>] {
        &self.runs
    }

    pub fn count(&self) -> u64 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }
}

/// `tag = factor * ciphertext + pad`, modulo 2^128. A change to a ciphertext's 64 bits passes once in 2^65 tries.
#[derive(Clone, Copy)]
pub(crate) struct TagKey(pub(crate) u128);

impl TagKey {
    pub(crate) fn tag(self, runs: &[Range<Tick>], ciphertext: u128) -> u128 {
        let [factor] = Hash::Tag.of([self.0 ^ 1]);
        runs.iter().fold(factor.wrapping_mul(ciphertext), |tag, run| {
            let [start, end] = Hash::Tag.of([run.start, run.end].map(|tick| tweak(self.0, tick)));
            tag.wrapping_add(start).wrapping_sub(end)
        })
    }

    /// Anyone knows the tag of no readings, and a stream without any would hide nobody.
    pub(crate) fn authenticates(self, readings: &Readings) -> bool {
        !readings.runs.is_empty()
            && self.tag(&readings.runs, readings.ciphertext).ct_eq(&readings.tag).into()
    }
}
