//! Generates Rust from the `.proto` files, with no need for `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut files = Vec::new();
    for entry in fs::read_dir("proto/heli/v1")? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|extension| extension == "proto"));
    // A folder's order differs between machines, and the build's output should not.
    files.sort();
    let descriptors = protox::compile(files, ["proto"])?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    // These messages hold secrets, so they get no `Debug` that could print them.
    let secret = [
        "Application",
        "DeviceSecrets",
        "RegisterResponse",
        "EnrollResponse",
        "JoinTaskResponse",
        "StartStreamRequest",
        "PutPopulationRequest",
        "CreateTokenResponse",
        "RotateTokenResponse",
        "ApplyRequest",
        "SignUpRequest",
        "CreateInvitationResponse",
    ];
    let mut config = prost_build::Config::new();
    config.skip_debug(secret.map(|message| format!(".heli.v1.{message}")));
    config.bytes([".heli.v1.UploadVectorRequest"]);
    #[cfg(feature = "grpc")]
    config.service_generator(tonic_prost_build::configure().service_generator());
    config.compile_fds(descriptors)?;
    Ok(())
}
