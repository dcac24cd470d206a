use clap::Parser;

/// Heli's heavy server: verifies, stores and sums encrypted reports
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    config: heli_aggregator::Config,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    heli_aggregator::run(Arguments::parse().config).await
}
