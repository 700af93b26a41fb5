apiVersion: v2
name: refit
description: Refit's custom resources, namespaces and RBAC
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
