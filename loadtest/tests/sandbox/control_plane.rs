use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{Api, Client};
use tenon_loadtest::{ControlPlane, ControlPlaneSettings};

#[tokio::test]
async fn a_control_plane_serves_tenons_kinds_to_its_administrator_until_it_is_dropped() {
    let plane = ControlPlane::start(ControlPlaneSettings { crds: true, ..Default::default() }).await.unwrap();
    let client = plane.client();

    let dns = Api::<Service>::namespaced(client.clone(), "kube-system").get("kube-dns").await.unwrap();
    assert_eq!(dns.spec.unwrap().cluster_ip.as_deref(), Some("10.100.0.10"));
    let listed = plane.kubectl().unwrap().args(["get", "nodepools,nodeclaims"]).output().await.unwrap();
    assert!(listed.status.success(), "{listed:?}");

    let mut anonymous = plane.config();
    anonymous.auth_info = Default::default();
    let refusal =
        Api::<Namespace>::all(Client::try_from(anonymous).unwrap()).get("default").await.unwrap_err();
    assert!(matches!(&refusal, kube::Error::Api(status) if status.code == 403), "{refusal}");

    let kubeconfig = plane.kubeconfig().to_owned();
    drop(plane);
    assert!(!kubeconfig.exists());
}
