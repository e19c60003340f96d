//! Starts a program's ranks on this host.

use std::ffi::OsStr;
use std::process::Command;

/// `transport` is Open MPI's `vader`, which is shared memory, or `tcp`.
pub fn mpirun(ranks: usize, transport: &str, program: impl AsRef<OsStr>) -> Command {
    let options = format!(
        "--allow-run-as-root --oversubscribe --bind-to none --timeout 120 --mca pml ob1 --mca btl self,{transport} \
         --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo -n {ranks}"
    );
    let mut command = Command::new("mpirun");
    command.args(options.split(' ')).arg(program);
    command
}
