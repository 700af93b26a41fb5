apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.refit.dev
spec:
  group: refit.dev
  scope: Cluster
  names: {kind: RolloutPolicy, plural: rolloutpolicies, singular: rolloutpolicy, categories: [refit]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Priority, type: integer, jsonPath: '.spec.priority'}
        - {name: Nodes, type: integer, jsonPath: '.status.nodes'}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Age, type: date, jsonPath: '.metadata.creationTimestamp'}
      schema:
        openAPIV3Schema:
          type: object
          description: How updates reach a group of nodes. Every field is optional.
          properties:
            spec:
              type: object
              properties:
                nodeSelector:
                  description: Selects Nodes by their labels. Absent, it selects all.
                  <<: &selector
                    type: object
                    properties:
                      matchLabels: {type: object, additionalProperties: {type: string}}
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          required: [key, operator]
                          properties:
                            key: {type: string}
                            operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                            values: {type: array, items: {type: string}}
                priority:
                  description: One policy governs a node, that of the highest priority and then the first name.
                  type: integer
                maxUnavailable:
                  description: How many of its nodes may be out at once, across every pool and DPUSet.
                  <<: &budget
                    x-kubernetes-int-or-string: true
                    pattern: '^(100|[0-9]{1,2})%$'
                    minimum: 0
                maxFailed:
                  description: A target that has failed on this many nodes goes no further. The default is 1.
                  type: integer
                  minimum: 1
                topology:
                  description: Limits by rack, zone or any other label.
                  type: object
                  required: [key]
                  properties:
                    key: {type: string, description: The label. Nodes without it make up one domain.}
                    maxDomains: {type: integer, minimum: 1, description: In how many domains nodes may be out at once.}
                    maxUnavailablePerDomain:
                      description: How many nodes of one domain may be out at once.
                      <<: *budget
                canary:
                  description: The first nodes to get a target must stay healthy for a time before others follow.
                  type: object
                  properties:
                    nodes: {type: integer, minimum: 1}
                    soak: &duration {type: string, pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$'}
                windows:
                  description: Updates start only inside one of these. A window belongs to the day on which it starts.
                  type: array
                  items:
                    type: object
                    required: [start, end]
                    properties:
                      days: {type: array, items: {type: string}, description: 'Such as mon. Absent, it means every day.'}
                      start: &clock {type: string, pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'}
                      end: *clock
                      timeZone: {type: string, description: Such as Europe/Berlin. The default is UTC.}
                waitForPods:
                  description: Pods with these labels are never evicted. Their node waits until they have ended.
                  <<: *selector
                drain:
                  type: object
                  properties:
                    timeout:
                      <<: *duration
                      description: After this long a drain is undone, and tried again later. The default is 1h; 0 means never.
                    force: {type: boolean, description: Also evict pods that have no controller.}
                disruption:
                  description: What puts a change in effect. A change that no rule matches takes a drain and a reboot.
                  type: object
                  properties:
                    files:
                      type: array
                      items:
                        type: object
                        required: [path, actions]
                        properties:
                          path: {type: string, pattern: '^/', description: A file or a directory. The longest match wins.}
                          actions: &actions
                            type: array
                            minItems: 1
                            items:
                              type: object
                              required: [type]
                              properties:
                                type: {type: string, enum: [None, Drain, Reboot, DaemonReload, Reload, Restart]}
                                reload: &service {type: object, required: [serviceName], properties: {serviceName: {type: string}}}
                                restart: *service
                    units:
                      type: array
                      items:
                        type: object
                        required: [name, actions]
                        properties:
                          name: {type: string, description: 'A unit, with its drop-ins.'}
                          actions: *actions
                    sshkey:
                      description: For any change to users, groups and keys.
                      type: object
                      properties:
                        actions: *actions
                health:
                  description: Checks that, if they passed before an update, must pass after it, or it is rolled back.
                  type: object
                  properties:
                    timeout:
                      <<: *duration
                      description: How long they may take to pass. The default is 10m.
                    units: {type: array, items: {type: string}}
                    commands:
                      description: Each is a program and its arguments, run as root on the host.
                      type: array
                      items: {type: array, minItems: 1, items: {type: string}}
                drift:
                  description: What to do when a host stops matching its config. The default is Report.
                  type: string
                  enum: [Report, Repair]
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                nodes: {type: integer, description: How many nodes it governs.}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
