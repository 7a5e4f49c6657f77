//! A Kubernetes node autoscaler that reads Karpenter's manifests.
