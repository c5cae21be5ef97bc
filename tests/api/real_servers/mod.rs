//! Remote files, against nginx and MinIO on loopback. ctest fetches MinIO and boto3 first.

mod minio;
mod nginx;

use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use socket2::{Domain, Socket, Type};

use crate::support::*;

fn fetched(path: &str) -> String {
    format!("{}/build/make/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    command
}

/// Returns a port that stays bound until the process ends, so that the kernel hands it to nobody
/// else. A server can still take it, since both sockets reuse addresses and this one never listens.
fn reserved_port() -> u16 {
    let socket = Box::leak(Box::new(Socket::new(Domain::IPV4, Type::STREAM, None).unwrap()));
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    socket.local_addr().unwrap().as_socket().unwrap().port()
}

/// Starts a server that ends with the test's process, and waits until it accepts connections.
fn serve(mut command: Command, port: u16) {
    let follow_parent = || {
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    let mut server = unsafe { command.pre_exec(follow_parent) }.spawn().unwrap();
    eventually(|| {
        assert_eq!(server.try_wait().unwrap(), None);
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    std::thread::spawn(move || server.wait());
}
