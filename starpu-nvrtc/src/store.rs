//! A folder of compiler outputs, addressed by what they were compiled from.
//!
//! An entry is a checksum of its value, then its whole key, then the value. So a hash collision or a damaged file
//! reads as a miss.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, process};

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

fn file_name(key: &str) -> String {
    format!("{:016x}", hash(key.as_bytes()))
}

/// The value stored under `key`, if it is there and whole.
pub fn get(folder: &Path, key: &str) -> Option<Vec<u8>> {
    let entry = fs::read(folder.join(file_name(key))).ok()?;
    let (checksum, rest) = entry.split_first_chunk()?;
    let value = rest.strip_prefix(key.as_bytes())?;
    (u64::from_le_bytes(*checksum) == hash(value)).then(|| value.to_vec())
}

/// Stores `value` under `key`.
pub fn put(folder: &Path, key: &str, value: &[u8]) -> io::Result<()> {
    replace(&folder.join(file_name(key)), &[&hash(value).to_le_bytes(), key.as_bytes(), value].concat())
}

/// Writes a file, and its folder, so that a reader sees the old contents or the new, never a mixture.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    static WRITES: AtomicU64 = AtomicU64::new(0);
    let draft = path.with_extension(format!("{}-{}.tmp", process::id(), WRITES.fetch_add(1, Ordering::Relaxed)));
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&draft, contents).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
