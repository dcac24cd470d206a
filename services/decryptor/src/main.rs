use clap::Parser;

/// Heli's light server: registers clients, and releases one mask a round
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    config: heli_decryptor::Config,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    heli_decryptor::run(Arguments::parse().config).await
}
