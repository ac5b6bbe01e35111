# Limits that are spent by asking the rate limit service. They have no match, so
# the requests that follow an answer are not charged a second time.
apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  # For examples/paced-collector: all collectors together read 20 nodes a second.
  - name: node-sweeps
    limit:
      per: rule
      requests: 20
      every: 1s
      spenders: {serviceAccounts: ["telemetry/*"]}
  # For deploy/envoy/envoy.yaml. The user is its certificate's common name.
  - name: queries
    limit:
      per: rule
      requests: 300
      every: 1m
      spenders: {users: [telemetry-envoy]}
  - name: queries-per-address
    limit:
      per: client
      requests: 10
      every: 1m
      spenders: {users: [telemetry-envoy]}
