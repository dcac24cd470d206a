//! Passes a stream's key on to the decryptor, which devices reach only under independent admission.

use heli_api::proto::StartStreamRequest;
use heli_api::proto::stream_service_client::StreamServiceClient;
use heli_api::streams::relay_header;
use heli_api::{Refusal, SealedReport};
use heli_service::Error;
use prost::Message;

use crate::admission::Admission;
use crate::decryptors::{Decryptors, from};

/// Returns once the decryptor has stored the key. The outer seal keeps strangers from reaching it this way.
pub(super) async fn relay_key(
    admission: &Admission,
    decryptors: &Decryptors,
    sealed: &[u8],
) -> Result<(), Error> {
    let sealed = SealedReport::decode(sealed)?;
    let slot = sealed.header.slot;
    let target = admission.target(&sealed.header).await?;
    if sealed.header != relay_header(target.task.digest(), slot) {
        return Err(Refusal::malformed("the header is not that of a key").into());
    }
    let request = sealed.unseal(&target.key(slot)?)?;
    let request = StartStreamRequest::decode(&*request).map_err(Refusal::malformed)?;
    if request.population_id != target.population.id.0 || request.slot != slot {
        return Err(Refusal::malformed("the request is for another population or slot").into());
    }
    let (role, channel) = decryptors.shared_channels(&target.population)?.swap_remove(0);
    StreamServiceClient::new(channel).start_stream(request).await.map_err(from(role))?;
    Ok(())
}
