//! Who runs, who leads, and whether Tenon acts.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tenon_proto::admin::v1::{Mode, Replica, Role};
use tenon_proto::launcher::v2::launcher_service_client::LauncherServiceClient;
use tenon_runtime::{HOLDER_PREFIX, Member, Runtime, Service, grpc};
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::errors;

const DISRUPTION_LEASE: &str = "tenon-disruption-leader";

/// Each service with the role of a replica that does not lead.
pub const SERVICES: [(Service, Role); 6] = [
    (Service::Batcher, Role::Shard),
    (Service::Scheduler, Role::Standby),
    (Service::Launcher, Role::Shard),
    (Service::Interruption, Role::Peer),
    (Service::Disruption, Role::Standby),
    (Service::Admin, Role::Peer),
];

pub fn mode(runtime: &Runtime) -> Mode {
    if runtime.is_shadow() {
        Mode::Shadow
    } else if runtime.may_act().borrow().0 {
        Mode::Active
    } else {
        Mode::StandingBy
    }
}

pub async fn list(runtime: &Runtime) -> tonic::Result<Vec<Replica>> {
    let leases = Api::<Lease>::namespaced(runtime.client(), runtime.namespace());
    let lease = leases.get_opt(DISRUPTION_LEASE).await.map_err(errors::cannot("read a Lease"))?;
    let holder = lease.and_then(|lease| lease.spec?.holder_identity);
    let members = runtime.members().borrow().clone();

    let mut replicas = Vec::new();
    for (service, role) in SERVICES {
        let leader = match service {
            Service::Scheduler => members.leader().map(Member::id),
            Service::Disruption => holder.as_deref().and_then(|holder| holder.strip_prefix(HOLDER_PREFIX)),
            _ => None,
        };
        let shards = if role == Role::Shard { members.of(service).count() as u32 } else { 0 };
        replicas.extend(members.of(service).map(|member| Replica {
            id: member.id().to_owned(),
            service: service.name().to_owned(),
            role: if leader == Some(member.id()) { Role::Leader } else { role }.into(),
            shards,
        }));
    }
    Ok(replicas)
}

/// The replicas that others call, and that keep their Lease but cannot be called from here. Each has its id and the cause.
pub async fn unreachable(runtime: &Runtime) -> Vec<(Service, String, String)> {
    const DEADLINE: Duration = Duration::from_secs(3);

    let members = runtime.members().borrow().clone();
    let called = [Service::Scheduler, Service::Launcher, Service::Disruption].into_iter();
    let called = called.flat_map(|service| members.of(service).map(move |member| (service, member.clone())));
    let probes: Vec<_> = called
        .map(|(service, member)| async move {
            let mut client = HealthClient::new(member.channel());
            let why = match tokio::time::timeout(DEADLINE, client.check(HealthCheckRequest::default())).await
            {
                // To refuse the call, it has to have received it.
                Ok(Err(status)) if status.code() != Code::Unimplemented => status.message().to_owned(),
                Ok(_) => return None,
                Err(_) => "the call timed out".to_owned(),
            };
            Some((service, member.id().to_owned(), why))
        })
        .collect();
    join_all(probes).await.into_iter().flatten().collect()
}

/// Calls the launchers in turn, until one can be reached. Any of them answers for all.
pub async fn ask_launcher<Q: Clone, A, Call>(
    runtime: &Runtime,
    question: Q,
    call: impl Fn(LauncherServiceClient<Channel>, tonic::Request<Q>) -> Call,
) -> tonic::Result<A>
where
    Call: Future<Output = tonic::Result<tonic::Response<A>>>,
{
    /// A launcher has to ask its cloud, and this still leaves time within the caller's own deadline.
    const DEADLINE: Duration = Duration::from_secs(40);

    let launchers: Vec<_> = runtime.members().borrow().of(Service::Launcher).map(Member::channel).collect();
    let mut failure = Status::unavailable("no launcher is running");
    for channel in launchers {
        let client = LauncherServiceClient::new(channel).max_decoding_message_size(grpc::MAX_MESSAGE_BYTES);
        let mut request = grpc::request(question.clone());
        request.set_timeout(DEADLINE);
        match call(client, request).await {
            // During an upgrade, some launchers speak another version of the protocol.
            Err(status) if matches!(status.code(), Code::Unavailable | Code::Unimplemented) => {
                failure = status
            }
            outcome => return outcome.map(tonic::Response::into_inner),
        }
    }
    Err(failure)
}
