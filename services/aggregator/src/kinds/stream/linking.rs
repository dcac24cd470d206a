//! Checks with the decryptor that each stream's ciphertexts hold the very sum that its proofs are about.

use std::iter;

use heli_api::proto::{Fault, LinkStreamsRequest, LinkStreamsResponse, OfferGateResponse};
use heli_api::streams::StreamId;
use heli_service::Error;
use heli_stream::Offset;
use rand::Rng;
use rand::rngs::OsRng;
use tokio::task::spawn_blocking;

use super::opening::{Decryptor, Opening, refused, wrong};

impl Opening<'_> {
    /// Leaves out, and names, the streams that fail. It uses up nothing at the decryptor but its quota.
    pub(super) async fn link(&mut self, decryptor: &mut Decryptor) -> Result<(), Error> {
        let OfferGateResponse { nonce, promise, .. } = self.ask_for_offer(decryptor).await?;
        let salt: [u8; 32] = OsRng.r#gen();
        let query = Some(self.message());
        let request = LinkStreamsRequest {
            population_id: self.population_id(),
            query,
            nonce,
            salt: salt.into(),
        };
        let pool = self.node.pool();
        let streams = &self.selected.streams;
        let (theirs, own) =
            tokio::join!(decryptor.link_streams(request), self.query.whole_shares(&pool, streams));
        let LinkStreamsResponse { rejected, links, secret } = theirs.map_err(refused)?.into_inner();
        let own = own?;
        if Offset::promise(&secret).0[..] != promise {
            return Err(wrong("its secret is not the one that it had promised"));
        }
        let offset = Offset::new(&secret, &salt);
        let (links, []) = links.as_chunks::<32>() else { return Err(wrong("a link has 32 bytes")) };
        if links.len() != streams.len() {
            return Err(wrong("it does not have a link for each stream"));
        }

        let mut claims = Vec::new();
        for (id, link) in iter::zip(streams.keys(), links) {
            claims.push((*id, self.selected.commitments[id], own.get(id).copied(), *link));
        }
        let failed = spawn_blocking(move || {
            claims.retain(|(_, commitment, share, link)| {
                !share.is_some_and(|share| commitment.is_linked(share, offset, link))
            });
            claims
        });
        // The decryptor gives no link for a stream that it rejects, so its verdict comes first.
        for id in rejected {
            self.selected.blame(StreamId(id), Fault::Rejected);
        }
        for (id, ..) in failed.await? {
            self.selected.blame(id, Fault::Invalid);
        }
        Ok(self.check_participants()?)
    }
}
