# Keep telemetry from loading whole collections.
apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  - name: agents-read-their-own-node
    match:
      serviceAccounts: ["telemetry/*"]
      verbs: [list] # every load, so also a watch that replays
      resources: [pods]
      scope: cluster
    deny:
      message: Add fieldSelector=spec.nodeName=<your node>.
  - name: no-expensive-telemetry-lists
    match:
      serviceAccounts: ["telemetry/*"]
      verbs: [list]
      minCost: 100ms
    deny:
      message: This collection is too large to load from every node. Narrow it with a selector.
  # A central scraper may load everything, but not again and again.
  - name: scraper-budget
    match:
      serviceAccounts: [monitoring/prometheus]
      verbs: [list]
    limit: {per: workload, cost: 10s, every: 1m}
