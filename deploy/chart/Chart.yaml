apiVersion: v2
name: refit
description: In-place updates of Kubernetes hosts and their DPUs
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
