//! Commands reach the API server through a proxy when kubectl would.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use crate::{stderr, tenon};

/// Resolves to 127.0.0.1 with no DNS. But it is not spelled as an IP address, so the exemption of loopback misses it.
const REMOTE: &str = "127.1";
const SERVER_NAME: &str = "kubernetes";

#[test]
fn a_command_goes_through_https_proxy() {
    assert!(is_proxied(REMOTE, Proxy::Variable("HTTPS_PROXY"), ""));
    assert!(is_proxied(REMOTE, Proxy::Variable("https_proxy"), "other.example"));
}

#[test]
fn loopback_and_the_hosts_in_no_proxy_are_dialled_directly() {
    assert!(!is_proxied("127.0.0.1", Proxy::Variable("HTTPS_PROXY"), ""));
    assert!(!is_proxied(REMOTE, Proxy::Variable("HTTPS_PROXY"), &format!("other.example, {REMOTE}")));
    assert!(!is_proxied(REMOTE, Proxy::Variable("HTTPS_PROXY"), "*"));
}

#[test]
fn a_kubeconfigs_own_proxy_has_no_exemptions() {
    assert!(is_proxied("127.0.0.1", Proxy::InKubeconfig, "*"));
}

enum Proxy {
    Variable(&'static str),
    InKubeconfig,
}

/// Runs `tenon status`, which has to get the API server's answer one way or the other.
fn is_proxied(host: &str, setting: Proxy, no_proxy: &str) -> bool {
    let (folder, authority) = (tempfile::tempdir().unwrap(), "ca.crt");
    let (api_server, certificate) = start_api_server();
    let (proxy, requests) = start_proxy(api_server);
    let (server, proxy) = (format!("{host}:{}", api_server.port()), format!("http://{proxy}"));

    let mut command = tenon();
    let mut cluster = json!({
        "server": format!("https://{server}"), "tls-server-name": SERVER_NAME, "certificate-authority": authority,
    });
    match setting {
        Proxy::Variable(name) => drop(command.env(name, proxy)),
        Proxy::InKubeconfig => cluster["proxy-url"] = json!(proxy),
    }
    let kubeconfig = json!({
        "clusters": [{"name": "mock", "cluster": cluster}],
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        "current-context": "mock",
    });
    let path = folder.path().join("kubeconfig");
    fs::write(&path, kubeconfig.to_string()).unwrap();
    fs::write(folder.path().join(authority), certificate).unwrap();

    command.env("NO_PROXY", no_proxy).args(["status", "--token=dummy", "--kubeconfig"]).arg(path);
    let complaint = stderr(&command.output().unwrap());
    assert!(complaint.contains("no admin replica has a Lease"), "{complaint}");
    requests.try_recv().is_ok_and(|request| request == format!("CONNECT {server} HTTP/1.1"))
}

/// Answers every request with an empty list. Returns its address and its certificate.
fn start_api_server() -> (SocketAddr, String) {
    let issued = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    #[expect(deprecated, reason = "ring is the only TLS backend that is linked")]
    let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![issued.cert.der().clone()], key.into()).unwrap());
    let address = serve(move |client| {
        let mut client = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client);
        read_request(&mut client);
        let list = r#"{"metadata": {}, "items": []}"#;
        write!(
            client,
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{list}",
            list.len()
        )
        .unwrap();
        client.flush().unwrap();
    });
    (address, issued.cert.pem())
}

/// Tunnels every client to `target`. Returns its address, and the first line of each request.
fn start_proxy(target: SocketAddr) -> (SocketAddr, mpsc::Receiver<String>) {
    let (sender, requests) = mpsc::channel();
    let address = serve(move |client| {
        sender.send(read_request(&client)).unwrap();
        let server = TcpStream::connect(target).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            scope.spawn(|| io::copy(&mut &server, &mut &client));
        });
    });
    (address, requests)
}

fn serve(handle: impl Fn(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().map(Result::unwrap).for_each(handle));
    address
}

/// Reads a request that has no body, and returns its first line.
fn read_request(client: impl Read) -> String {
    let lines = BufReader::new(client).lines().map(Result::unwrap);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).remove(0)
}
