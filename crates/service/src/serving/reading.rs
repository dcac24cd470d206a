//! Reads requests within limits on size and memory.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use heli_api::limits::MAX_VECTOR_CHUNK_BYTES;
use heli_api::{Reason, Refusal};
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::body::Body;

use crate::overloaded;

/// The bytes of all the requests that are being read or answered.
const MEMORY_BYTES: usize = 96 << 20;
/// What a call holds besides its message. It also caps the calls in progress, at 24,576.
const CALL_BYTES: u32 = 4 << 10;
/// The bytes of unfinished uploads from one address, so that stalled ones cannot hold all the memory.
const UPLOADING_BYTES: usize = 16 << 20;
/// A gRPC message's flag and length.
const PREFIX_BYTES: usize = 5;

pub(super) struct RequestMemory {
    memory: Semaphore,
    allowances: Mutex<HashMap<IpAddr, Arc<Semaphore>>>,
}

impl RequestMemory {
    pub(super) fn new() -> Self {
        Self { memory: Semaphore::new(MEMORY_BYTES), allowances: Mutex::default() }
    }

    /// Reads a gRPC request, and refuses a message that is too large by its first bytes.
    pub(super) async fn read_call(
        &self,
        body: Body,
        limit: usize,
        stranger: Option<IpAddr>,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let size = |bytes: &[u8]| announced(bytes).max(bytes.len().saturating_sub(PREFIX_BYTES));
        self.read(body, limit, size, stranger).await
    }

    /// Reads a body until its `size` so far passes `limit`. Memory is charged as bytes arrive,
    /// so that announcing a large message holds none. A stranger's also count against its address.
    pub(super) async fn read(
        &self,
        mut body: Body,
        limit: usize,
        size: fn(&[u8]) -> usize,
        stranger: Option<IpAddr>,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let allowance = match stranger {
            Some(address) => self.allowance(address),
            None => Semaphore::new(MEMORY_BYTES).into(),
        };
        let mut message = Vec::new();
        let mut memory = charge(&self.memory, CALL_BYTES)?;
        let mut uploading = charge(&allowance, 0)?;
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Refusal::new(Reason::Unavailable, "the request broke off"))?;
            let Some(bytes) = frame.data_ref() else { continue };
            uploading.merge(charge(&allowance, bytes.len() as u32)?);
            memory.merge(charge(&self.memory, bytes.len() as u32)?);
            message.extend_from_slice(bytes);
            if size(&message) > limit {
                return Err(Refusal::new(
                    Reason::TooLarge,
                    format!("this call's message may have at most {limit} bytes"),
                ));
            }
        }
        Ok((message, memory))
    }

    /// Charges for a stream, which has one message being received and one being decoded.
    pub(super) fn hold_stream(&self, address: IpAddr) -> Result<impl Sized, Refusal> {
        let bytes = 2 * MAX_VECTOR_CHUNK_BYTES as u32;
        let uploading =
            self.allowance(address).try_acquire_many_owned(bytes).map_err(|_| overloaded())?;
        Ok((uploading, charge(&self.memory, bytes)?))
    }

    fn allowance(&self, address: IpAddr) -> Arc<Semaphore> {
        self.allowances()
            .entry(address)
            .or_insert_with(|| Semaphore::new(UPLOADING_BYTES).into())
            .clone()
    }

    pub(super) fn forget_idle(&self) {
        self.allowances().retain(|_, allowance| Arc::strong_count(allowance) > 1);
    }

    fn allowances(&self) -> MutexGuard<'_, HashMap<IpAddr, Arc<Semaphore>>> {
        self.allowances.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The length that a gRPC request gives for its first message, or zero until that has arrived.
fn announced(request: &[u8]) -> usize {
    let length = |[_, length @ ..]: &[u8; PREFIX_BYTES]| u32::from_be_bytes(*length) as usize;
    request.first_chunk().map_or(0, length)
}

/// The first message of a gRPC request. It is the one that a unary method acts on, whatever follows it.
pub(super) fn first_message(request: &[u8]) -> &[u8] {
    let rest = request.get(PREFIX_BYTES..).unwrap_or_default();
    rest.get(..announced(request)).unwrap_or(rest)
}

fn charge(budget: &Semaphore, bytes: u32) -> Result<SemaphorePermit<'_>, Refusal> {
    budget.try_acquire_many(bytes).map_err(|_| overloaded())
}
