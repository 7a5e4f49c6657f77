//! Connections between replicas, in memory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::channel::mpsc;
use tokio::io::{DuplexStream, copy_bidirectional, duplex};
use tokio::time::sleep;

use super::process::Process;
use super::wire::{FAILURE_TIME, Wire};

/// What a connection holds in each direction before its writer has to wait.
const BUFFER_BYTES: usize = 256 << 10;
/// The addresses are only names, but they are loopback's all the same.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 1, 1);

#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    addresses_in_use: u32,
    listeners: BTreeMap<SocketAddr, Listener>,
}

#[derive(Clone)]
struct Listener {
    process: Process,
    wire: Wire,
    connections: mpsc::UnboundedSender<DuplexStream>,
}

impl Network {
    pub fn new_address(&self) -> IpAddr {
        let mut state = self.lock();
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + state.addresses_in_use);
        state.addresses_in_use += 1;
        address.into()
    }

    /// For a server that is no replica: a new address, and the connections to it.
    pub fn bind(&self, port: u16) -> (SocketAddr, mpsc::UnboundedReceiver<DuplexStream>) {
        let address = SocketAddr::new(self.new_address(), port);
        (address, self.listen(address, Process::new("server".into()), Wire::default()))
    }

    /// For a client that is no replica.
    pub async fn dial(self, address: SocketAddr) -> io::Result<DuplexStream> {
        self.connect(Process::new("client".into()), address).await
    }

    /// The connections to `address`, which reach `process` over `wire`.
    pub(super) fn listen(
        &self,
        address: SocketAddr,
        process: Process,
        wire: Wire,
    ) -> mpsc::UnboundedReceiver<DuplexStream> {
        let (connections, accepted) = mpsc::unbounded();
        self.lock().listeners.insert(address, Listener { process, wire, connections });
        accepted
    }

    /// Bytes flow while both processes run. The connection closes when either ends.
    pub(super) async fn connect(self, caller: Process, address: SocketAddr) -> io::Result<DuplexStream> {
        let (callers_end, mut near) = duplex(BUFFER_BYTES);
        let (listeners_end, mut far) = duplex(BUFFER_BYTES);
        let listener = self.lock().listeners.get(&address).cloned();
        let accepting =
            listener.filter(|listener| listener.connections.unbounded_send(listeners_end).is_ok());
        let Some(Listener { process, wire, .. }) = accepting else {
            sleep(FAILURE_TIME).await;
            return Err(ErrorKind::ConnectionRefused.into());
        };
        let mut connection = wire.connect();
        tokio::spawn(async move {
            let traffic = caller.run(process.run(copy_bidirectional(&mut near, &mut far)));
            connection.carry(traffic).await.ok();
        });
        Ok(callers_end)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
