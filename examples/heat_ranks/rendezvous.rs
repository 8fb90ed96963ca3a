//! Handing NCCL's id from rank 0 to the others, through a file that all of them can see.

use graph_runtime::Error;
use graph_runtime::nccl::Nccl;
use std::path::Path;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `join` with the id. Rank 0 makes the file, and removes it once everyone has joined.
pub fn join(
    file: &Path,
    rank: usize,
    join: impl FnOnce([u8; 128]) -> Result<Nccl, Error>,
) -> Result<Nccl, Box<dyn std::error::Error>> {
    if rank == 0 {
        let id = Nccl::unique_id()?;
        std::fs::write(file, id).map_err(|error| format!("cannot write {file:?}: {error}"))?;
        let joined = join(id);
        std::fs::remove_file(file)?;
        return Ok(joined?);
    }
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        // A file that is still being written is too short.
        match std::fs::read(file).ok().and_then(|id| id.try_into().ok()) {
            Some(id) => return Ok(join(id)?),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    Err(format!("rank 0 did not write {file:?}; name a file that every rank can see").into())
}
