//! Finds the Kubernetes binaries.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, ensure};

const ADVICE: &str = "run `make tools`, or set TENON_TOOLS to the folder that holds the Kubernetes binaries";

/// The path of a program in `$TENON_TOOLS`, or else in the nearest `.tools/bin` above the working directory
/// or this executable.
pub(crate) fn find(program: &str) -> anyhow::Result<PathBuf> {
    let folder = env::var_os("TENON_TOOLS").map(PathBuf::from).or_else(nearest_folder);
    let path = folder.with_context(|| format!("cannot find {program}: {ADVICE}"))?.join(program);
    ensure!(path.is_file(), "{} is missing: {ADVICE}", path.display());
    Ok(path)
}

fn nearest_folder() -> Option<PathBuf> {
    [env::current_dir(), env::current_exe()]
        .iter()
        .flatten()
        .flat_map(|start| start.ancestors())
        .map(|dir| dir.join(".tools/bin"))
        .find(|folder| folder.is_dir())
}
