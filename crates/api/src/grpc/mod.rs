//! All of the API that needs tonic. A client core is built without it.

mod bearer;
mod call;
mod channel;
mod proxy;
mod status;
mod transport;

pub use self::bearer::Bearer;
pub use self::call::call;
pub use self::channel::Handshake;
pub use self::transport::{Authorized, Transport, call_as, transport_over};
