//! The commands that call a running server.

mod call;
mod enroll;
mod http;

pub use call::Call;
pub use enroll::Enroll;
pub use http::Http;
