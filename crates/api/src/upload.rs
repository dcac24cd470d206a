//! A vector's ciphertext and any proof, as a run of chunks that are each sealed like a report.
//!
//! ```text
//! body = upload id (16) | chunk's index (4) | chunk
//! ```

use heli_vector::lattice::Parameters;
use prost::bytes::Bytes;
use rand_core::CryptoRngCore;

use crate::proto::UploadVectorRequest;
use crate::{Header, Reason, Refusal, ReportKey, SealedReport};

/// The id that ties an upload's chunks together, and tells a repeat from another upload.
pub type UploadId = [u8; 16];
const PREFIX_BYTES: usize = size_of::<UploadId>() + size_of::<u32>();

impl Header {
    /// Gives the sealed chunks, one after another.
    pub fn seal_upload(
        &self,
        key: &ReportKey,
        chunks: impl Iterator<Item = Vec<u8>>,
        rng: &mut impl CryptoRngCore,
    ) -> (UploadId, Vec<u8>) {
        let mut id = UploadId::default();
        let mut upload = Vec::new();
        rng.fill_bytes(&mut id);
        let count = chunks.size_hint().0;
        for (index, chunk) in (0u32..).zip(chunks) {
            if index == 0 {
                upload.reserve(count * (self.framing_len() + PREFIX_BYTES + chunk.len()));
            }
            self.seal_onto(&mut upload, key, &[&id, &index.to_le_bytes(), &chunk], rng);
        }
        (id, upload)
    }

    /// Cuts a `sealed` upload into its messages, which share its memory.
    pub fn cut_upload(&self, lattice: &Parameters, mut sealed: Bytes) -> Vec<UploadVectorRequest> {
        let message = |len: usize| UploadVectorRequest {
            sealed_chunk: sealed.split_to(len.min(sealed.len())),
        };
        self.sealed_lens(lattice).map(message).collect()
    }

    /// The size in bytes of a whole upload with this header.
    pub fn upload_len(&self, lattice: &Parameters) -> usize {
        self.sealed_lens(lattice).sum()
    }

    fn sealed_lens(&self, lattice: &Parameters) -> impl Iterator<Item = usize> {
        lattice.part_lens().map(|len| self.framing_len() + PREFIX_BYTES + len)
    }
}

/// The chunks so far of an upload, known to come from the owner of its slot.
pub struct Upload {
    /// The header of every chunk.
    pub header: Header,
    /// The id in every chunk.
    pub id: UploadId,
    chunk_lens: Vec<usize>,
    key: ReportKey,
    bodies: Vec<Vec<u8>>,
}

impl Upload {
    /// Starts an upload with its first chunk.
    pub fn begin(
        first: &SealedReport,
        lattice: Parameters,
        key: ReportKey,
    ) -> Result<Self, Refusal> {
        let mut upload = Self {
            header: first.header.clone(),
            id: UploadId::default(),
            chunk_lens: lattice.part_lens().collect(),
            key,
            bodies: Vec::new(),
        };
        upload.push(first).map(|()| upload)
    }

    /// Opens the next chunk, and checks that it belongs here.
    pub fn push(&mut self, sealed: &SealedReport) -> Result<(), Refusal> {
        let body = sealed.unseal(&self.key)?;
        let index = self.bodies.len();
        let malformed =
            |problem| Refusal::new(Reason::MalformedReport, format!("chunk {index} {problem}"));
        let (id, rest) = body.split_first_chunk().ok_or_else(|| malformed("is too short"))?;
        if index == 0 {
            self.id = *id;
        }
        if *id != self.id
            || sealed.header != self.header
            || !rest.starts_with(&(index as u32).to_le_bytes())
        {
            return Err(malformed("is out of order, or of another upload"));
        }
        if Some(&(body.len() - PREFIX_BYTES)) != self.chunk_lens.get(index) {
            return Err(malformed("does not have this task's length"));
        }
        self.bodies.push(body);
        Ok(())
    }

    /// Whether every chunk has arrived.
    pub fn is_whole(&self) -> bool {
        self.bodies.len() == self.chunk_lens.len()
    }

    /// What each chunk so far holds: the ciphertext, and last any proof.
    pub fn chunks(&self) -> Vec<&[u8]> {
        (0..self.bodies.len()).map(|index| self.chunk(index)).collect()
    }

    /// What one chunk holds.
    pub fn chunk(&self, index: usize) -> &[u8] {
        &self.bodies[index][PREFIX_BYTES..]
    }
}
