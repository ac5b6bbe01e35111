# Scrape seawall as the job "seawall". docs/guides/alerts.md says what to do about each alert.
groups:
  - name: seawall
    rules:
      - alert: SeawallDown
        expr: up{job="seawall"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Seawall {{ $labels.instance }} does not answer scrapes."
          runbook: docs/guides/alerts.md#seawalldown
      - alert: SeawallNotScraped
        expr: absent(up{job="seawall"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus has no target in the job seawall, so no other alert can fire."
          runbook: docs/guides/alerts.md#seawallnotscraped
      - alert: SeawallNoReadyUpstream
        expr: max by (job, instance, group) (seawall_upstream_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Seawall {{ $labels.instance }} has no ready apiserver in group {{ $labels.group }}."
          runbook: docs/guides/alerts.md#seawallnoreadyupstream
      - alert: SeawallUpstreamNotReady
        expr: min by (job, upstream) (seawall_upstream_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Apiserver {{ $labels.upstream }} fails its health probe."
          runbook: docs/guides/alerts.md#seawallupstreamnotready
      - alert: SeawallStorm
        expr: max by (job, workload, shape) (seawall_storm_clients) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} is storming: {{ $labels.shape }}."
          runbook: docs/guides/alerts.md#seawallstorm
      - alert: SeawallStormNotPaced
        expr: sum by (job) (rate(seawall_observe_spared_requests_total{measure="demote-storm"}[2m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A storm reaches the apiservers, because seawall only observes."
          runbook: docs/guides/alerts.md#seawallstormnotpaced
      - alert: SeawallRefusingControlPlane
        expr: sum by (job, level, reason) (rate(seawall_admission_rejected_requests_total{level=~"heartbeats|control-plane"}[5m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Seawall refuses {{ $labels.level }} requests: {{ $labels.reason }}."
          runbook: docs/guides/alerts.md#seawallrefusingcontrolplane
      - alert: SeawallSlowHeartbeats
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(seawall_proxy_request_duration_seconds_bucket{level="heartbeats"}[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of heartbeats through {{ $labels.instance }} take more than a second."
          runbook: docs/guides/alerts.md#seawallslowheartbeats
      - alert: SeawallRefusingCertificates
        expr: sum by (job, instance) (rate(seawall_admission_rejected_requests_total{reason="front-proxy"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Seawall {{ $labels.instance }} cannot forward certificate users."
          runbook: docs/guides/alerts.md#seawallrefusingcertificates
      - alert: SeawallSheddingForMemory
        expr: max_over_time(seawall_memory_shedding_stage[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} refuses requests for lack of memory."
          runbook: docs/guides/alerts.md#seawallsheddingformemory
      - alert: SeawallConnectionsNearLimit
        expr: seawall_connections_open / seawall_connections_limit > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} uses over 70% of its connections."
          runbook: docs/guides/alerts.md#seawallconnectionsnearlimit
      - alert: SeawallReloadFailing
        expr: seawall_config_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} cannot load its changed {{ $labels.file }}."
          runbook: docs/guides/alerts.md#seawallreloadfailing
      - alert: SeawallLockdownInForce
        expr: max by (job) (seawall_policy_lockdown_ratio) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A lockdown has refused workloads for half an hour."
          runbook: docs/guides/alerts.md#seawalllockdowninforce
      - alert: SeawallReplicaMissing
        expr: seawall_replicas_missing_peers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} does not hear every replica in --peers."
          runbook: docs/guides/alerts.md#seawallreplicamissing
      - alert: SeawallEtcdDisconnected
        expr: seawall_replicas_etcd_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} has lost its etcd, and serves from its own copy."
          runbook: docs/guides/alerts.md#seawalletcddisconnected
      - alert: SeawallChangesNotShared
        expr: seawall_replicas_unsynced_records > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} holds changes that are not in etcd."
          runbook: docs/guides/alerts.md#seawallchangesnotshared
      - alert: SeawallPolicyDiverged
        expr: stddev by (job) (seawall_policy_revision and on (job, instance) seawall_replicas_etcd_connected) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replicas enforce different revisions of the policy."
          runbook: docs/guides/alerts.md#seawallpolicydiverged
      - alert: SeawallMirrorCannotKeepCopy
        # A copy that is still wanted is tried again within 12 minutes, so one failure does not fire.
        expr: >-
          sum by (job, instance, state) (increase(seawall_mirror_copies_ended_total{state=~"forbidden|failed"}[15m])) > 0
          or sum by (job, instance, state) (increase(seawall_mirror_copies_ended_total{state="dropped"}[15m])) > 2.5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} keeps failing to mirror a resource: {{ $labels.state }}."
          runbook: docs/guides/alerts.md#seawallmirrorcannotkeepcopy
      - alert: SeawallMirrorNeedsMemory
        expr: max_over_time(seawall_mirror_wanted_memory_limit_bytes[5m]) > 0
        for: 8m
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} has no room for a copy. Raise its memory limit to {{ $value | humanize1024 }}B."
          runbook: docs/guides/alerts.md#seawallmirrorneedsmemory
      - alert: SeawallMirrorLagging
        expr: >-
          max by (job, instance) (seawall_mirror_copy_lag_seconds) > 30
          and on (job, instance) seawall_upstream_ready{group="default"} == 1
        for: 1m # after two, seawall gives the copy up
        labels: {severity: warning}
        annotations:
          summary: "Seawall {{ $labels.instance }} has a copy that may be over 30 s behind, although an apiserver is ready."
          runbook: docs/guides/alerts.md#seawallmirrorlagging
      - alert: SeawallUpstreamErrors
        expr: sum by (job) (rate(seawall_upstream_errors_total[5m])) > 0.01 * sum by (job) (rate(seawall_proxy_requests_total[5m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The apiservers answer over 1% of the requests with a 5xx."
          runbook: docs/guides/alerts.md#seawallupstreamerrors
      - alert: SeawallEtcdGrowing
        expr: sum by (job, workload, resource) (seawall_etcd_growth_bytes_per_second) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload }} grows etcd with {{ $labels.resource }}, by {{ $value | humanize }} bytes a second."
          runbook: docs/guides/alerts.md#seawalletcdgrowing
