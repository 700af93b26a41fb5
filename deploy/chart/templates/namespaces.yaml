apiVersion: v1
kind: Namespace
metadata:
  name: refit-system
---
# Every node can read the Secrets here, so it must hold nothing but the cards' targets.
apiVersion: v1
kind: Namespace
metadata:
  name: refit-targets
