//! Which cluster a command works on.

use std::path::PathBuf;

use anyhow::anyhow;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(clap::Args)]
pub struct Target {
    /// The kubeconfig to use [default: $KUBECONFIG, or ~/.kube/config, or the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Target {
    /// Whether a flag names the cluster.
    pub fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        // These errors repeat their causes in their own text.
        let mut config = self.read().await.map_err(|error| anyhow!("cannot find a cluster: {error}"))?;
        tenon_runtime::apply_no_proxy(&mut config);
        Ok(config)
    }

    async fn read(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}
