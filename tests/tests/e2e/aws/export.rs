//! `tenon catalog export`, which also shows how the binary reaches AWS.

use std::net::Ipv4Addr;

use serde_json::json;
use tenon_e2e::within_deadline;
use tenon_provider::Provider;
use tenon_provider_aws::OfflineTable;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio::process::Command;

use super::{class, start};

fn export(endpoint: &str) -> Command {
    let mut command = tenon_loadtest::tenon().expect("tenon is built");
    command.args(["catalog", "export"]).env("AWS_ENDPOINT_URL", endpoint);
    command
}

#[tokio::test]
async fn an_exported_catalog_is_the_live_one_and_a_failed_export_leaves_it_alone() {
    let (cloud, provider) = start().await;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("catalog.json");
    let run = async |args: &[&str]| {
        let output = export(&cloud.endpoint()).arg("-o").arg(&path).args(args).output().await.unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let (succeeded, said) = run(&[]).await;
    assert!(succeeded && said.ends_with("in 3 zones of us-east-1\n"), "{said}");

    let no_subnet = "error: the account has no subnet in us-east-1z\n";
    assert_eq!(run(&["--zones", "us-east-1a,us-east-1z"]).await, (false, no_subnet.to_owned()));
    cloud.deny_action("pricing:GetProducts");
    let (succeeded, said) = run(&[]).await;
    assert!(!succeeded && said.contains("pricing:GetProducts"), "{said}");
    cloud.allow_action("pricing:GetProducts");

    let table = OfflineTable::open(&path).unwrap();
    let live = provider.resolve_class(&class(json!({}))).await.unwrap().catalog;
    assert!(table.has_spot_prices() && table.catalog(None).unwrap() == live);
}

#[tokio::test]
async fn https_goes_through_the_proxy_unless_its_host_is_exempt() {
    let listen = async || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    for (scheme, no_proxy, is_proxied) in
        [("https", "", true), ("https", "127.0.0.1", false), ("http", "", false)]
    {
        let (proxy, aws) = (listen().await, listen().await);
        let (proxy_address, aws_address) = (proxy.local_addr().unwrap(), aws.local_addr().unwrap());
        let mut command = export(&format!("{scheme}://{aws_address}"));
        command.envs(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, proxy_address.to_string())));
        let _running = command.env("NO_PROXY", no_proxy).spawn().unwrap();

        let first_contact = async {
            tokio::select! {
                accepted = proxy.accept() => Some(accepted.unwrap().0),
                _ = aws.accept() => None,
            }
        };
        let tunnel = within_deadline("tenon connects", first_contact).await;
        assert_eq!(tunnel.is_some(), is_proxied, "{scheme} with NO_PROXY={no_proxy}");
        if let Some(mut tunnel) = tunnel {
            let expected = format!("CONNECT {aws_address} ");
            let mut request = vec![0; expected.len()];
            tunnel.read_exact(&mut request).await.unwrap();
            assert_eq!(String::from_utf8(request).unwrap(), expected);
        }
    }
}
