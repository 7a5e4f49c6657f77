use crate::catalog::Overheads;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "AWS")]
#[group(id = "aws")]
pub struct Settings {
    /// The EKS cluster that nodes join. Needed to launch nodes.
    #[arg(long, env)]
    pub cluster_name: Option<String>,

    /// The API server's URL for nodes. By default, the one that EKS reports.
    #[arg(long, env)]
    pub cluster_endpoint: Option<String>,

    /// The API server's CA for nodes, in base64. By default, the one that EKS reports.
    #[arg(long, env)]
    pub cluster_ca_bundle: Option<String>,

    /// The share of an instance's memory that the hypervisor and the kernel keep, from 0 up to 1.
    #[arg(long, env, default_value_t = Overheads::DEFAULT.vm_memory, value_parser = share)]
    pub vm_memory_overhead_percent: f64,

    /// How many network interfaces of each node give no addresses to pods.
    #[arg(long, env, default_value_t = Overheads::DEFAULT.reserved_enis)]
    pub reserved_enis: u16,

    /// The VPC has no route to the Price List API or IAM: use built-in prices, and delete no instance profiles.
    #[arg(long, env, default_value_t = false, default_missing_value = "true")]
    #[arg(num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    pub isolated_vpc: bool,
}

impl Settings {
    /// The defaults, for this cluster.
    pub fn new(cluster_name: impl Into<String>) -> Self {
        Self {
            cluster_name: Some(cluster_name.into()),
            cluster_endpoint: None,
            cluster_ca_bundle: None,
            vm_memory_overhead_percent: Overheads::DEFAULT.vm_memory,
            reserved_enis: Overheads::DEFAULT.reserved_enis,
            isolated_vpc: false,
        }
    }
}

fn share(text: &str) -> Result<f64, String> {
    let share = text.parse().ok().filter(|share| (0.0..1.0).contains(share));
    share.ok_or_else(|| "expected a number from 0 up to 1, such as 0.075".to_owned())
}
