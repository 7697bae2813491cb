//! What can go wrong, as one line.

use std::fmt::Display;

use sqlx::sqlite::SqliteError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: Kind,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The database is sound, and refuses what was asked of it.
    Refused,
    /// It can be read, but has no room or cannot write for another reason.
    Disk,
    /// The connection is of no more use.
    Lost,
}

impl Error {
    pub(crate) fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().replace(char::is_control, " ") }
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(Kind::Refused, message)
    }

    pub(crate) fn after(self, context: impl Display) -> Self {
        Self::new(self.kind, format!("{context}: {self}"))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, Protocol, Tls, WorkerCrashed};
        match error {
            Database(error) => {
                let (code, message) = (error.code().unwrap_or_default(), error.message());
                if error.try_downcast_ref::<SqliteError>().is_none() {
                    return Self::new(postgres_kind(&code), message);
                }
                // The low byte is the primary code: READONLY, IOERR, CORRUPT, FULL and CANTOPEN are the disk's doing.
                match code.parse::<u32>().unwrap_or_default() & 0xff {
                    10 => Self::new(Kind::Disk, format!("{message}: the disk may be full")),
                    8 | 11 | 13 | 14 => Self::new(Kind::Disk, message),
                    _ => Self::refused(message),
                }
            }
            Io(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
                Self::new(Kind::Lost, "PostgreSQL has closed the connection")
            }
            Io(_) | Protocol(_) | Tls(_) | WorkerCrashed => Self::new(Kind::Lost, error),
            _ => Self::refused(error),
        }
    }
}

fn postgres_kind(sqlstate: &str) -> Kind {
    match sqlstate.as_bytes() {
        // Connection failures, shutdowns, and a server that has become a standby.
        [b'0', b'8', ..] | [b'5', b'7', b'P', ..] | b"25006" | b"25P03" => Kind::Lost,
        // Lack of resources, and errors of the system below.
        [b'5', b'3' | b'8', ..] => Kind::Disk,
        _ => Kind::Refused,
    }
}

impl From<sqlx::migrate::MigrateError> for Error {
    fn from(error: sqlx::migrate::MigrateError) -> Self {
        use sqlx::migrate::MigrateError::{Execute, ExecuteMigration, VersionMissing};
        match error {
            Execute(cause) | ExecuteMigration(cause, _) => cause.into(),
            VersionMissing(version) => Self::refused(format!("its schema {version} is from a newer vme")),
            _ => Self::refused(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::refused(format!("stored JSON is broken: {error}"))
    }
}
