use serde::de::DeserializeOwned;
use thiserror::Error;

/// Parses a config file that may hold secrets. The parser's own error would quote the line.
pub fn parse_private_toml<T: DeserializeOwned>(text: &str) -> Result<T, TomlError> {
    toml::from_str(text).map_err(|error| TomlError {
        line: text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1,
        message: error.message().to_owned(),
    })
}

#[derive(Debug, Error)]
#[error("line {line}: {message}")]
pub struct TomlError {
    line: usize,
    message: String,
}
