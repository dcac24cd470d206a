//! The messages of streams, and what their signatures cover.

use std::collections::BTreeMap;
use std::ops::Range;

use heli_crypto::{Canonical, Digest, Slot};
use heli_stream::{Malformed, ProvedReadings, Reading, Readings, Tick, TooLarge};
use heli_task::StreamPlan;
use zeroize::Zeroizing;

use crate::limits::MAX_READINGS_PER_CALL;
use crate::proto::{StartStreamRequest, StreamReadings};
use crate::{Header, Reason, Refusal, ReportKey, fixed};

/// `tick (8) | ciphertext (8) | tag (16)`, little-endian.
pub const READING_BYTES: usize = 32;

/// The readings that a query evaluates.
pub type Streams = BTreeMap<StreamId, Readings>;

/// The digest of a query's readings. A device can tag any ciphertext, so it covers the ciphertexts too.
pub fn digest_of(streams: &Streams) -> Digest {
    let streams = Vec::from_iter(streams);
    let all = Canonical::new("queried readings").list(&streams, |out, (id, readings)| {
        let StreamReadings { ciphertext, bounds, .. } = StreamReadings::new(**id, readings);
        out.number(id.0).bytes(ciphertext).list(&bounds, |out, bound| out.number(*bound))
    });
    all.digest()
}

/// Names a stream within its task: by its device's slot, and how many streams that had started before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u64);

impl StreamId {
    /// With a higher generation, an id would be negative in the database.
    pub const MAX_GENERATION: u32 = i32::MAX as u32;

    /// The id of a device's first stream is its slot.
    pub fn new(slot: Slot, generation: u32) -> Self {
        Self(u64::from(generation) << Slot::BITS | u64::from(slot))
    }

    /// The slot of its device.
    pub fn slot(self) -> Slot {
        self.0 as Slot
    }

    /// How many streams its device had started before.
    pub fn generation(self) -> u32 {
        (self.0 >> Slot::BITS) as u32
    }
}

impl From<i64> for StreamId {
    fn from(stored: i64) -> Self {
        Self(stored.cast_unsigned())
    }
}

impl From<StreamId> for i64 {
    fn from(id: StreamId) -> Self {
        id.0.cast_signed()
    }
}

/// The header under which a device seals the readings of a stream.
pub fn readings_header(task: Digest, stream: StreamId) -> Header {
    let round = match stream.generation() {
        0 => "readings".into(),
        generation => format!("readings-{generation}"),
    };
    Header { task, slot: stream.slot(), round: round.parse().expect("a valid name") }
}

/// The header under which a device seals a key for the decryptor, and the request around that.
pub fn relay_header(task: Digest, slot: Slot) -> Header {
    Header { task, slot, round: "key".parse().expect("a valid name") }
}

/// What a stream's key is sealed under on its way through the aggregator. `seed` is the one that the
/// device shares with the decryptor.
pub fn relay_key(seed: &[u8; 32]) -> ReportKey {
    ReportKey(Zeroizing::new(Canonical::new("relayed stream key").bytes(seed)).digest().0.into())
}

/// Appends a reading's tick, ciphertext and tag to `out`.
pub fn encode_reading(Reading { tick, ciphertext, tag }: Reading, out: &mut Vec<u8>) {
    out.extend(
        [tick.to_le_bytes(), ciphertext.to_le_bytes()]
            .as_flattened()
            .iter()
            .chain(&tag.to_le_bytes()),
    );
}

/// Reads what [`encode_reading`] wrote.
pub fn decode_reading(bytes: &[u8; READING_BYTES]) -> Reading {
    let number = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
    Reading {
        tick: number(0),
        ciphertext: number(1),
        tag: u128::from_le_bytes(bytes.as_chunks().0[1]),
    }
}

/// Reads the readings of one call, and checks them against their task.
pub fn decode_readings(body: &[u8], plan: &StreamPlan) -> Result<Vec<Reading>, Refusal> {
    let (readings, rest) = body.as_chunks();
    if readings.len() > MAX_READINGS_PER_CALL {
        return Err(Refusal::new(
            Reason::TooLarge,
            format!("a call has at most {MAX_READINGS_PER_CALL} readings"),
        ));
    }
    let readings = Vec::from_iter(readings.iter().map(decode_reading));
    let is_valid = rest.is_empty()
        && readings.is_sorted_by(|one, next| one.tick < next.tick)
        && readings.last().is_some_and(|last| last.tick <= plan.last_tick());
    let malformed = || {
        Refusal::new(
            Reason::MalformedReport,
            "expected whole readings, at ascending ticks of the task",
        )
    };
    is_valid.then_some(readings).ok_or_else(malformed)
}

/// The ticks of a checked call that a device has saved. One that is too short has none.
pub fn proved_ticks(call: &[u8]) -> Range<Tick> {
    match call.as_chunks().0 {
        [start, end, ..] => Tick::from_le_bytes(*start)..Tick::from_le_bytes(*end),
        _ => 0..0,
    }
}

/// Reads the call of a checked task, and checks its ticks against that task.
pub fn decode_proved(body: &[u8], plan: &StreamPlan) -> Result<ProvedReadings, Refusal> {
    let proved = ProvedReadings::decode(body).map_err(Refusal::malformed)?;
    let last = proved.ticks().end - 1;
    // One proof over two windows would let a large sum in one hide behind a small one in the other.
    if last > plan.last_tick() || last / plan.window != proved.ticks().start / plan.window {
        return Err(Refusal::malformed("a proof's ticks must be in one window of the task"));
    }
    Ok(proved)
}

impl StartStreamRequest {
    /// The id of the stream that it starts.
    pub fn stream(&self) -> StreamId {
        StreamId::new(self.slot, self.generation)
    }

    /// What the device signs, for the server with this signing key.
    pub fn signed(&self, server: &[u8; 32]) -> Canonical {
        let key = Zeroizing::new(Canonical::new("stream key").bytes(&self.key)).digest();
        let signed = Canonical::new("start stream")
            .bytes(server)
            .bytes(&self.population_id)
            .bytes(&self.task_definition);
        signed.number(self.stream().0).number(self.first_tick).bytes(key)
    }

    /// What the aggregator signs.
    pub fn endorsed(&self, task: Digest, fingerprint: Digest) -> Canonical {
        Canonical::new("stream endorsement")
            .bytes(task)
            .number(self.stream().0)
            .number(self.first_tick)
            .bytes(fingerprint)
    }
}

impl StreamReadings {
    /// The message for the sum of one stream's readings.
    pub fn new(stream: StreamId, readings: &Readings) -> Self {
        Self {
            stream: stream.0,
            bounds: readings.runs().iter().flat_map(|run| [run.start, run.end]).collect(),
            ciphertext: readings.ciphertext.to_le_bytes().into(),
            tag: readings.tag.to_le_bytes().into(),
            fingerprint: Vec::new(),
        }
    }

    /// Reads and checks the sum in the message.
    pub fn readings(&self) -> Result<Readings, Refusal> {
        let (runs, []) = self.bounds.as_chunks() else {
            return Err(Refusal::invalid("a run of ticks has two bounds"));
        };
        let ciphertext = fixed("ciphertext", &self.ciphertext)?;
        let tag = fixed("tag", &self.tag)?;
        let runs = runs.iter().map(|&[start, end]| start..end).collect();
        Ok(Readings::new(runs, u128::from_le_bytes(ciphertext), u128::from_le_bytes(tag))?)
    }
}

impl From<Malformed> for Refusal {
    fn from(problem: Malformed) -> Self {
        Self::invalid(problem.to_string())
    }
}

impl From<TooLarge> for Refusal {
    fn from(problem: TooLarge) -> Self {
        Self::new(Reason::TooLarge, format!("{problem}; ask for fewer windows or cells at once"))
    }
}
