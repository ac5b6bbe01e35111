apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  - name: no-secrets
    match: {resources: [secrets]}
    deny: {message: Not here.}
