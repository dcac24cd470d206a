//! Checks with the decryptor that each stream's ciphertexts hold the very sum that its proofs are about.

use std::iter;

use heli_api::proto::{Fault, LinkStreamsRequest, LinkStreamsResponse};
use heli_api::streams::StreamId;
use heli_service::Error;
use tokio::task::spawn_blocking;

use super::opening::{Decryptor, Opening, refused, wrong};

impl Opening<'_> {
    /// Leaves out, and names, the streams that fail. It uses up nothing at the decryptor but its quota.
    pub(super) async fn link(&mut self, decryptor: &mut Decryptor) -> Result<(), Error> {
        let request =
            LinkStreamsRequest { population_id: self.population_id(), query: Some(self.message()) };
        let (pool, streams) = (self.node.pool(), self.streams());
        let (theirs, own) =
            tokio::join!(decryptor.link_streams(request), self.query.whole_shares(&pool, &streams));
        let LinkStreamsResponse { rejected, links } = theirs.map_err(refused)?.into_inner();
        let own = own?;
        let (links, []) = links.as_chunks::<32>() else { return Err(wrong("a link has 32 bytes")) };
        if links.len() != streams.len() {
            return Err(wrong("it does not have a link for each stream"));
        }
        for id in rejected {
            self.selected.blame(StreamId(id), Fault::Rejected);
        }

        let mut claims = Vec::new();
        for (id, link) in iter::zip(streams.keys(), links) {
            claims.push((*id, self.selected.commitments[id], own.get(id).copied(), *link));
        }
        let failed = spawn_blocking(move || {
            claims.retain(|(_, commitment, share, link)| {
                !share.is_some_and(|share| commitment.is_linked(share, link))
            });
            claims
        });
        for (id, ..) in failed.await? {
            self.selected.blame(id, Fault::Invalid);
        }
        Ok(self.check_participants()?)
    }
}
