//! Sorts readings by client on disk, since a client's rows may be anywhere in a file.
//!
//! Each record points at its client's previous one, so memory holds only the last of each chain.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use roaring::RoaringTreemap;

use crate::text::temporary_file;

/// A tick, a value, a profile, and the offset of the client's previous record.
type Record = [[u8; 8]; 4];

/// What a client has at one tick.
#[derive(Clone, Copy)]
pub struct TickValue {
    /// Its reading.
    pub value: u64,
    /// The index of its attributes or policy, among its [`profiles`](crate::Streamer::profiles).
    pub profile: usize,
}

impl TickValue {
    /// A reading of zero under the same profile.
    #[must_use]
    pub fn idle(self) -> Self {
        Self { value: 0, ..self }
    }
}

/// The temporary file of all clients' readings.
pub(crate) struct Spool {
    file: Arc<File>,
    writer: io::BufWriter<Arc<File>>,
    length: u64,
}

/// One client's readings. There is at least one.
pub struct Readings {
    file: Arc<File>,
    ticks: RoaringTreemap,
    last_offset: u64,
}

impl Spool {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let file = Arc::new(temporary_file()?);
        Ok(Self { writer: io::BufWriter::new(file.clone()), file, length: 0 })
    }

    pub(crate) fn new_client(&self) -> Readings {
        Readings { file: self.file.clone(), ticks: RoaringTreemap::new(), last_offset: 0 }
    }

    /// `readings` must not have the tick yet.
    pub(crate) fn add(
        &mut self,
        readings: &mut Readings,
        tick: u64,
        at: TickValue,
    ) -> io::Result<()> {
        let record: Record =
            [tick, at.value, at.profile as u64, readings.last_offset].map(u64::to_le_bytes);
        self.writer.write_all(record.as_flattened())?;
        readings.ticks.insert(tick);
        readings.last_offset = self.length;
        self.length += size_of::<Record>() as u64;
        Ok(())
    }

    /// Readings can be loaded only after this.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Readings {
    pub(crate) fn has(&self, tick: u64) -> bool {
        self.ticks.contains(tick)
    }

    /// The tick of each reading, in order.
    pub fn ticks(&self) -> impl Iterator<Item = u64> {
        self.ticks.iter()
    }

    /// The values, by tick.
    pub fn load(&self) -> io::Result<BTreeMap<u64, TickValue>> {
        let mut values = BTreeMap::new();
        let mut offset = self.last_offset;
        for _ in 0..self.ticks.len() {
            let mut record = Record::default();
            if heli_files::read_at(&self.file, record.as_flattened_mut(), offset)?
                < size_of::<Record>()
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let [tick, value, profile, previous] = record.map(u64::from_le_bytes);
            values.insert(tick, TickValue { value, profile: profile as usize });
            offset = previous;
        }
        Ok(values)
    }
}
