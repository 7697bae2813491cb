//! Times the clearing.

pub async fn run() -> anyhow::Result<()> {
    Ok(())
}
