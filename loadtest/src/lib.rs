//! A real Kubernetes control plane with a simulated cloud and kubelets.
