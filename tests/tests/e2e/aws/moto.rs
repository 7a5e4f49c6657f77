//! The provider against moto, which shares no author and no code with the simulated cloud. It has no Price
//! List API and no reservations, and it ignores client tokens.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tenon_e2e::within_deadline;
use tenon_model::labels::ZONE;
use tenon_model::{CapacityType, Requirement, Requirements};
use tenon_provider::{NodeIdentity, Notices, Provider, Termination};
use tenon_provider_aws::Settings;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{connect, notices, ready_class, request};

struct Moto {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Moto {
    fn start() -> Self {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let tools = std::env::var_os("TENON_TOOLS").map_or(checkout.join(".tools/bin"), Into::into);
        let mut process = Command::new(tools.join("../moto/bin/python"))
            .args(["-c", include_str!("../../../fixtures/moto_account.py")])
            .env_clear()
            .envs([("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")])
            .envs([("AWS_REGION", "us-east-1"), ("AWS_DEFAULT_REGION", "us-east-1")])
            .envs([("AWS_ENDPOINT_URL", "http://127.0.0.1:9"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("moto is installed: run `make test-tools`");
        let output = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        Self { process, output }
    }

    async fn read(&mut self) -> String {
        let line = within_deadline("moto answers", self.output.next_line()).await;
        line.ok().flatten().expect("moto is running")
    }

    /// Queues the message, unless it is empty, and returns what the account holds.
    async fn after(&mut self, message: &str) -> Value {
        let input = self.process.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{message}\n").as_bytes()).await.expect("moto is running");
        serde_json::from_str(&self.read().await).expect("the answer is JSON")
    }
}

#[tokio::test]
async fn a_node_lives_its_whole_life_in_an_independent_implementation() {
    let mut moto = Moto::start();
    let provider = connect(moto.read().await, Settings::new("moto")).await;
    let discovery = json!([{"tags": {"karpenter.sh/discovery": "moto"}}]);
    let fields = json!({
        "role": "node",
        "amiFamily": "AL2023",
        "amiSelectorTerms": [{"ssmParameter": "/nodes/image"}],
        "subnetSelectorTerms": discovery,
        "securityGroupSelectorTerms": discovery,
    });
    let class = ready_class(&provider, fields).await;
    let status = &class.data["status"];
    assert_eq!(status["subnets"].as_array().unwrap().len(), 3);
    assert_eq!(status["securityGroups"][0]["name"], "nodes");

    // moto describes types that the built-in table has no price for.
    let catalog = provider.resolve_class(&class).await.unwrap().catalog;
    let unlisted = catalog.instance_types.iter().find(|node| node.name == "m8i.large").unwrap();
    let on_demand = unlisted.offerings.iter().find(|one| one.capacity_type == CapacityType::OnDemand);
    assert!(on_demand.unwrap().price_estimated);

    // The first launch's pods will fill one of the zone's two subnets, so the second takes the other.
    let mut launched = Vec::new();
    for (id, instance_type) in [("first", "m5.large"), ("second", "m8i.large")] {
        let mut request = request(id, 2, "on-demand", &[instance_type]);
        let others = request.requirements.iter().filter(|(key, _)| *key != ZONE);
        request.requirements =
            others.map(|(key, requirement)| (key, requirement.clone())).collect::<Requirements>();
        request.requirements.add(ZONE, Requirement::one_of(["us-east-1a"]));
        request.requests.pods = 25;
        launched.extend(provider.launch(&class, &request).await.unwrap().instances);
    }
    assert_eq!(provider.instances().await.unwrap().len(), 4);
    let id = |index: usize| launched[index].provider_id.rsplit('/').next().unwrap();
    let identity = NodeIdentity { node: "ip-1".to_owned(), claim: "general-x".to_owned() };
    provider.tag(&launched[0].provider_id, &identity).await.unwrap();

    let warning = json!({
        "version": "0",
        "source": "aws.ec2",
        "detail-type": "EC2 Instance State-change Notification",
        "time": "2026-01-01T00:00:00Z",
        "detail": {"instance-id": id(0), "state": "stopping"},
    });
    let account = moto.after(&warning.to_string()).await;
    assert_eq!(account["profileRoles"], json!([["node"]]));
    assert!(account["userData"][0].as_str().unwrap().contains("team=search"));
    assert_eq!(account["instances"][id(0)]["tags"]["karpenter.sh/nodeclaim"], "general-x");
    assert_ne!(account["instances"][id(0)]["subnet"], account["instances"][id(2)]["subnet"]);

    let notices = notices(&provider, "moto");
    let messages = notices.receive().await.unwrap();
    assert_eq!(messages[0].notices[0].instance, id(0));
    notices.acknowledge(&messages[0]).await.unwrap();

    for instance in &launched {
        assert_eq!(provider.terminate(&instance.provider_id).await.unwrap(), Termination::InProgress);
        assert_eq!(provider.terminate(&instance.provider_id).await.unwrap(), Termination::Gone);
    }
    provider.clean_up_class(&class).await.unwrap();
    let account = moto.after("").await;
    assert_eq!(
        json!([account["userData"], account["profileRoles"], account["messages"]]),
        json!([[], [], 0])
    );
}
