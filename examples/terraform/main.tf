# Installs Tenon into an EKS cluster that already has Karpenter's IAM role and interruption queue.

terraform {
  required_providers {
    aws  = { source = "hashicorp/aws", version = ">= 5.40" }
    helm = { source = "hashicorp/helm", version = "~> 3.0" }
  }
}

variable "cluster_name" {
  type = string
}

variable "controller_role_arn" {
  description = "A role with the rights in docs/iam-policy.json, which trusts pods.eks.amazonaws.com"
  type        = string
}

variable "interruption_queue" {
  description = "The name of the SQS queue"
  type        = string
  default     = ""
}

variable "image_repository" {
  description = "Where you pushed the image that `make dist` builds"
  type        = string
}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

provider "helm" {
  kubernetes = {
    host                   = data.aws_eks_cluster.this.endpoint
    cluster_ca_certificate = base64decode(data.aws_eks_cluster.this.certificate_authority[0].data)
    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "aws"
      args        = ["eks", "get-token", "--cluster-name", var.cluster_name]
    }
  }
}

# Leave this out if the account has an association already.
resource "aws_eks_pod_identity_association" "tenon" {
  cluster_name    = var.cluster_name
  namespace       = "kube-system"
  service_account = "tenon"
  role_arn        = var.controller_role_arn
}

# Before `terraform destroy`, delete the NodePools and wait for their nodes to go: see docs/install.md.
resource "helm_release" "tenon" {
  name  = "tenon"
  chart = "${path.module}/../../helm/tenon"

  # Taken from the association, so that pods start after it exists and stop before it goes.
  namespace = aws_eks_pod_identity_association.tenon.namespace

  values = [yamlencode({
    serviceAccount = { name = aws_eks_pod_identity_association.tenon.service_account }
    settings = {
      clusterName       = var.cluster_name
      clusterEndpoint   = data.aws_eks_cluster.this.endpoint
      interruptionQueue = var.interruption_queue
    }
    controller = {
      image     = { repository = var.image_repository }
      resources = { requests = { cpu = "1", memory = "1Gi" } }
    }
  })]
}
