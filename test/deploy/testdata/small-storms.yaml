apiVersion: seawall.dev/v1alpha1
kind: Policy
# A slow machine cannot ask for as much as the default wants of a storm.
storms: {minCostPerSecond: 10ms}
