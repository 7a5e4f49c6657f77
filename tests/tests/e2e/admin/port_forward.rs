//! The way into a real cluster. The sandbox has no kubelet to forward ports, so a mock stands in for the API server.

use std::net::{Ipv4Addr, SocketAddr};

use futures::{SinkExt, StreamExt};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tenon_e2e::{Cluster, certificates};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::access::{ADDRESS_ANNOTATION, Api};
use super::{POD_NAME, Run, command, tenon};

const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

pub async fn reaches_the_pod_and_verifies_it(cluster: &Cluster, api: &Api) {
    // Not a loopback address, and with a port that only the mock leads anywhere.
    let mut lease = api.lease.clone();
    lease.annotations_mut().insert(ADDRESS_ANNOTATION.into(), "0.0.0.0:1".into());
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": api.reader_token, "expirationTimestamp": "2999-01-01T00:00:00Z"},
    });
    let plug_in = json!({"exec": {
        "apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()],
        "interactiveMode": "Never",
    }});
    status(&lease, api.address, &plug_in).await.expect(0, &["is active"]);
    status(&lease, api.address, &json!({})).await.expect(2, &["client certificate", "kubectl create token"]);

    let other_ca = std::fs::read_to_string(certificates().path().join("ca.crt")).unwrap();
    lease.annotations_mut().insert("tenon.sh/admin-ca".into(), other_ca);
    status(&lease, api.address, &plug_in).await.expect(2, &["invalid peer certificate"]);

    tenon(cluster, &format!("cost --address {}", api.address)).await.expect(0, &["Spend"]);
    tenon(cluster, "cost --token made-up").await.expect(2, &["does not accept the token"]);
    tenon(cluster, "cost --namespace default").await.expect(2, &["pass --namespace"]);
}

/// Runs `tenon status` as `user`, against an API server that has one Lease and one pod.
async fn status(lease: &Lease, pod: SocketAddr, user: &Value) -> Run {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let kubeconfig = NamedTempFile::new().unwrap();
    let config = json!({
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "users": [{"name": "mock", "user": user}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock"}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();

    let leases = json!({"metadata": {}, "items": [lease]}).to_string();
    let api_server = async {
        loop {
            tokio::spawn(answer(listener.accept().await.unwrap().0, leases.clone(), pod));
        }
    };
    tokio::select! {
        run = Run::of(command(kubeconfig.path(), "status --context mock"), "") => run,
        never = api_server => never,
    }
}

async fn answer(socket: TcpStream, leases: String, pod: SocketAddr) -> anyhow::Result<()> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    if head.starts_with("GET /apis/coordination.k8s.io/v1/namespaces/kube-system/leases?") {
        let length = leases.len();
        let response =
            format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{leases}");
        return Ok(socket.write_all(response.as_bytes()).await?);
    }
    let path = format!("GET /api/v1/namespaces/kube-system/pods/{POD_NAME}/portforward?");
    assert!(head.starts_with(&path) && head.contains("ports=1 "), "{head}");
    let key = head.lines().find_map(|line| line.strip_prefix("sec-websocket-key: ")).unwrap();
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-accept: {}\r\nsec-websocket-protocol: v4.channel.k8s.io\r\n\r\n",
        derive_accept_key(key.as_bytes())
    );
    socket.write_all(response.as_bytes()).await?;
    forward(
        WebSocketStream::from_raw_socket(socket, Role::Server, None).await,
        TcpStream::connect(pod).await?,
    )
    .await
}

/// Speaks as a kubelet does: each message starts with its channel, and each channel with the port.
async fn forward(
    mut client: WebSocketStream<BufReader<TcpStream>>,
    mut pod: TcpStream,
) -> anyhow::Result<()> {
    let message = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA_CHANNEL, ERROR_CHANNEL] {
        client.send(message(channel, &1_u16.to_le_bytes())).await?;
    }
    let mut buffer = [0; 4096];
    loop {
        tokio::select! {
            read = pod.read(&mut buffer) => match read? {
                0 => return Ok(()),
                length => client.send(message(DATA_CHANNEL, &buffer[..length])).await?,
            },
            received = client.next() => match received.transpose()? {
                Some(Message::Binary(bytes)) => pod.write_all(&bytes[1..]).await?,
                _ => return Ok(()),
            },
        }
    }
}
