//! Times the readings.

pub async fn run() -> anyhow::Result<()> {
    Ok(())
}
