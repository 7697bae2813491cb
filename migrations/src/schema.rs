//! The migrations in `sql/`, each named after its number.

use include_dir::{Dir, File, include_dir};
use sqlx::{
    AssertSqlSafe, SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/sql");

fn migration(file: &File, dialect: fn(&str) -> String) -> Option<Migration> {
    let (number, name) = file.path().file_stem()?.to_str()?.split_once('_')?;
    let sql = AssertSqlSafe(dialect(&file.contents_utf8()?.replace('\r', ""))).into_sql_str();
    Some(Migration::new(number.parse().ok()?, name.to_owned().into(), MigrationType::Simple, sql, false))
}

/// The number of the last migration.
pub fn newest_schema() -> i64 {
    migrator(str::to_owned).iter().map(|migration| migration.version).max().unwrap_or_default()
}

/// Only the holder of a database runs this, so it needs no lock of its own.
pub(crate) fn migrator(dialect: fn(&str) -> String) -> Migrator {
    let read = |file| migration(file, dialect).expect("a migration is named like 0001_first.sql");
    let mut migrator = Migrator::with_migrations(FILES.files().map(read).collect());
    migrator.set_locking(false);
    migrator
}
