//! Times the bills.

pub async fn run() -> anyhow::Result<()> {
    Ok(())
}
