apiVersion: v2
name: refit
description: In-place updates of Kubernetes hosts and their DPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
