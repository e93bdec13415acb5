//! What `serve` and `check` both take: files of limited size, and `-D` overrides.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Context;

/// Reads a file, or `-` for standard input, to one byte past the limit: enough for its reader to refuse it.
pub fn read(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let context = || format!("cannot read {}", path.display());
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(context)?)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(context)?;
    Ok(bytes)
}

/// Not clap's job, as its message would quote an argument that may be a password.
pub fn overrides(arguments: &[String]) -> anyhow::Result<Vec<(String, String)>> {
    let split = |text: &String| text.split_once('=').map(|(key, value)| (key.into(), value.into()));
    arguments.iter().map(split).collect::<Option<_>>().context("-D takes key=value")
}
