# For "promtool test rules". Each alert waits, and then fires for only the series that are at fault.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="seawall",instance="a"}', values: 0x40}
      - {series: 'up{job="seawall",instance="b"}', values: 1x40}
      - {series: 'up{job="other",instance="c"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallDown, eval_time: 1m}
      - alertname: SeawallDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a does not answer scrapes."
              runbook: docs/guides/alerts.md#seawalldown

  - interval: 1m
    input_series:
      - {series: 'up{job="other",instance="c"}', values: 1x40}
    alert_rule_test:
      - {alertname: SeawallNotScraped, eval_time: 9m}
      - alertname: SeawallNotScraped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall}
            exp_annotations:
              summary: "Prometheus has no target in the job seawall, so no other alert can fire."
              runbook: docs/guides/alerts.md#seawallnotscraped

  - interval: 1m
    input_series:
      - {series: 'seawall_upstream_ready{job="seawall",instance="a",group="default",upstream="cp-1"}', values: 0x40}
      - {series: 'seawall_upstream_ready{job="seawall",instance="b",group="default",upstream="cp-1"}', values: 0x40}
      - {series: 'seawall_upstream_ready{job="seawall",instance="b",group="default",upstream="cp-2"}', values: 1x40}
    alert_rule_test:
      - {alertname: SeawallNoReadyUpstream, eval_time: 0m}
      - alertname: SeawallNoReadyUpstream
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall, instance: a, group: default}
            exp_annotations:
              summary: "Seawall a has no ready apiserver in group default."
              runbook: docs/guides/alerts.md#seawallnoreadyupstream

  - interval: 1m
    input_series:
      - {series: 'seawall_upstream_ready{job="seawall",instance="a",upstream="cp-1"}', values: 0x40}
      - {series: 'seawall_upstream_ready{job="seawall",instance="b",upstream="cp-1"}', values: 1x40}
      - {series: 'seawall_upstream_ready{job="seawall",instance="a",upstream="cp-2"}', values: 1x40}
    alert_rule_test:
      - {alertname: SeawallUpstreamNotReady, eval_time: 9m}
      - alertname: SeawallUpstreamNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, upstream: cp-1}
            exp_annotations:
              summary: "Apiserver cp-1 fails its health probe."
              runbook: docs/guides/alerts.md#seawallupstreamnotready

  - interval: 1m
    input_series:
      - {series: 'seawall_storm_clients{job="seawall",instance="a",workload="agent",shape="list pods"}', values: 300x40}
      - {series: 'seawall_storm_clients{job="seawall",instance="b",workload="agent",shape="list pods"}', values: 200x40}
    alert_rule_test:
      - {alertname: SeawallStorm, eval_time: 1m}
      - alertname: SeawallStorm
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, workload: agent, shape: list pods}
            exp_annotations:
              summary: "agent is storming: list pods."
              runbook: docs/guides/alerts.md#seawallstorm

  - interval: 1m
    input_series:
      - {series: 'seawall_observe_spared_requests_total{job="seawall",instance="a",measure="demote-storm"}', values: 0+600x40}
      - {series: 'seawall_observe_spared_requests_total{job="other",instance="c",measure="cache-review"}', values: 0+600x40}
    alert_rule_test:
      - {alertname: SeawallStormNotPaced, eval_time: 1m}
      - alertname: SeawallStormNotPaced
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall}
            exp_annotations:
              summary: "A storm reaches the apiservers, because seawall only observes."
              runbook: docs/guides/alerts.md#seawallstormnotpaced

  - interval: 1m
    input_series:
      - {series: 'seawall_admission_rejected_requests_total{job="seawall",instance="a",level="heartbeats",reason="queue-timeout"}', values: 0+600x40}
      - {series: 'seawall_admission_rejected_requests_total{job="seawall",instance="a",level="control-plane",reason="moving"}', values: 0+6x40}
      - {series: 'seawall_admission_rejected_requests_total{job="seawall",instance="a",level="lowest",reason="storm"}', values: 0+6000x40}
    alert_rule_test:
      - {alertname: SeawallRefusingControlPlane, eval_time: 4m}
      - alertname: SeawallRefusingControlPlane
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall, level: heartbeats, reason: queue-timeout}
            exp_annotations:
              summary: "Seawall refuses heartbeats requests: queue-timeout."
              runbook: docs/guides/alerts.md#seawallrefusingcontrolplane

  - interval: 1m
    input_series:
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="a",level="heartbeats",le="1"}', values: 0+900x40}
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="a",level="heartbeats",le="5"}', values: 0+1000x40}
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="a",level="heartbeats",le="+Inf"}', values: 0+1000x40}
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="b",level="heartbeats",le="1"}', values: 0+995x40}
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="b",level="heartbeats",le="5"}', values: 0+1000x40}
      - {series: 'seawall_proxy_request_duration_seconds_bucket{job="seawall",instance="b",level="heartbeats",le="+Inf"}', values: 0+1000x40}
    alert_rule_test:
      - {alertname: SeawallSlowHeartbeats, eval_time: 4m}
      - alertname: SeawallSlowHeartbeats
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Over 1% of heartbeats through a take more than a second."
              runbook: docs/guides/alerts.md#seawallslowheartbeats

  - interval: 1m
    input_series:
      - {series: 'seawall_admission_rejected_requests_total{job="seawall",instance="a",reason="front-proxy"}', values: 0+6x40}
      - {series: 'seawall_admission_rejected_requests_total{job="seawall",instance="b",reason="front-proxy"}', values: 5x40}
    alert_rule_test:
      - {alertname: SeawallRefusingCertificates, eval_time: 2m}
      - alertname: SeawallRefusingCertificates
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a cannot forward certificate users."
              runbook: docs/guides/alerts.md#seawallrefusingcertificates

  - interval: 1m
    input_series:
      - {series: 'seawall_memory_shedding_stage{job="seawall",instance="a"}', values: 1 0 1 0 1 0 1 0 1 0}
      - {series: 'seawall_memory_shedding_stage{job="seawall",instance="b"}', values: 1 0x40}
    alert_rule_test:
      - {alertname: SeawallSheddingForMemory, eval_time: 4m}
      - alertname: SeawallSheddingForMemory
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a refuses requests for lack of memory."
              runbook: docs/guides/alerts.md#seawallsheddingformemory

  - interval: 1m
    input_series:
      - {series: 'seawall_connections_open{job="seawall",instance="a"}', values: 710x40}
      - {series: 'seawall_connections_limit{job="seawall",instance="a"}', values: 1000x40}
      - {series: 'seawall_connections_open{job="seawall",instance="b"}', values: 690x40}
      - {series: 'seawall_connections_limit{job="seawall",instance="b"}', values: 1000x40}
    alert_rule_test:
      - {alertname: SeawallConnectionsNearLimit, eval_time: 9m}
      - alertname: SeawallConnectionsNearLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a uses over 70% of its connections."
              runbook: docs/guides/alerts.md#seawallconnectionsnearlimit

  - interval: 1m
    input_series:
      - {series: 'seawall_config_reload_failing{job="seawall",instance="a",file="policy"}', values: 1x40}
      - {series: 'seawall_config_reload_failing{job="seawall",instance="a",file="kubeconfig"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallReloadFailing, eval_time: 4m}
      - alertname: SeawallReloadFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a, file: policy}
            exp_annotations:
              summary: "Seawall a cannot load its changed policy."
              runbook: docs/guides/alerts.md#seawallreloadfailing

  - interval: 1m
    input_series:
      - {series: 'seawall_policy_lockdown_ratio{job="seawall",instance="a"}', values: 1x40}
      - {series: 'seawall_policy_lockdown_ratio{job="other",instance="c"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallLockdownInForce, eval_time: 29m}
      - alertname: SeawallLockdownInForce
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall}
            exp_annotations:
              summary: "A lockdown has refused workloads for half an hour."
              runbook: docs/guides/alerts.md#seawalllockdowninforce

  - interval: 1m
    input_series:
      - {series: 'seawall_replicas_missing_peers{job="seawall",instance="a"}', values: 1x40}
      - {series: 'seawall_replicas_missing_peers{job="seawall",instance="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallReplicaMissing, eval_time: 4m}
      - alertname: SeawallReplicaMissing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a does not hear every replica in --peers."
              runbook: docs/guides/alerts.md#seawallreplicamissing

  - interval: 1m
    input_series:
      - {series: 'seawall_replicas_etcd_connected{job="seawall",instance="a"}', values: 0x40}
      - {series: 'seawall_replicas_etcd_connected{job="seawall",instance="b"}', values: 1x40}
    alert_rule_test:
      - {alertname: SeawallEtcdDisconnected, eval_time: 4m}
      - alertname: SeawallEtcdDisconnected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a has lost its etcd, and serves from its own copy."
              runbook: docs/guides/alerts.md#seawalletcddisconnected

  - interval: 1m
    input_series:
      - {series: 'seawall_replicas_unsynced_records{job="seawall",instance="a"}', values: 2x40}
      - {series: 'seawall_replicas_unsynced_records{job="seawall",instance="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallChangesNotShared, eval_time: 9m}
      - alertname: SeawallChangesNotShared
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a holds changes that are not in etcd."
              runbook: docs/guides/alerts.md#seawallchangesnotshared

  - interval: 1m
    input_series:
      - {series: 'seawall_policy_revision{job="seawall",instance="a"}', values: 7x40}
      - {series: 'seawall_policy_revision{job="seawall",instance="b"}', values: 8x40}
      - {series: 'seawall_replicas_etcd_connected{job="seawall",instance="a"}', values: 0x40}
      - {series: 'seawall_replicas_etcd_connected{job="seawall",instance="b"}', values: 1x40}
      - {series: 'seawall_policy_revision{job="unshared",instance="c"}', values: 1x40}
      - {series: 'seawall_policy_revision{job="unshared",instance="d"}', values: 2x40}
    alert_rule_test:
      - {alertname: SeawallPolicyDiverged, eval_time: 4m}
      - alertname: SeawallPolicyDiverged
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall}
            exp_annotations:
              summary: "Replicas enforce different revisions of the policy."
              runbook: docs/guides/alerts.md#seawallpolicydiverged

  - interval: 1m
    input_series:
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="a",state="forbidden"}', values: 0+2x40}
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="b",state="failed"}', values: 0 1x9 2x9 3x9}
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="c",state="dropped"}', values: 0+1x40}
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="once",state="failed"}', values: 0 1x40}
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="seldom",state="dropped"}', values: 0 1x9 2x9 3x9}
      - {series: 'seawall_mirror_copies_ended_total{job="seawall",instance="calm",state="idle"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: SeawallMirrorCannotKeepCopy, eval_time: 19m}
      - alertname: SeawallMirrorCannotKeepCopy
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a, state: forbidden}
            exp_annotations:
              summary: "Seawall a keeps failing to mirror a resource: forbidden."
              runbook: docs/guides/alerts.md#seawallmirrorcannotkeepcopy
          - exp_labels: {severity: warning, job: seawall, instance: b, state: failed}
            exp_annotations:
              summary: "Seawall b keeps failing to mirror a resource: failed."
              runbook: docs/guides/alerts.md#seawallmirrorcannotkeepcopy
          - exp_labels: {severity: warning, job: seawall, instance: c, state: dropped}
            exp_annotations:
              summary: "Seawall c keeps failing to mirror a resource: dropped."
              runbook: docs/guides/alerts.md#seawallmirrorcannotkeepcopy

  - interval: 1m
    input_series:
      - {series: 'seawall_mirror_copy_lag_seconds{job="seawall",instance="a",resource="pods"}', values: 40+60x5}
      - {series: 'seawall_mirror_copy_lag_seconds{job="seawall",instance="b",resource="pods"}', values: 40+60x5}
      - {series: 'seawall_mirror_copy_lag_seconds{job="seawall",instance="c",resource="pods"}', values: 11x5}
      - {series: 'seawall_upstream_ready{job="seawall",instance="a",group="default",upstream="cp-1"}', values: 1x5}
      - {series: 'seawall_upstream_ready{job="seawall",instance="a",group="default",upstream="cp-2"}', values: 1x5}
      - {series: 'seawall_upstream_ready{job="seawall",instance="b",group="default",upstream="cp-1"}', values: 0x5}
      - {series: 'seawall_upstream_ready{job="seawall",instance="b",group="reserved",upstream="cp-3"}', values: 1x5}
      - {series: 'seawall_upstream_ready{job="seawall",instance="c",group="default",upstream="cp-1"}', values: 1x5}
    alert_rule_test:
      - {alertname: SeawallMirrorLagging, eval_time: 0m}
      - alertname: SeawallMirrorLagging
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a has a copy that may be over 30 s behind, although an apiserver is ready."
              runbook: docs/guides/alerts.md#seawallmirrorlagging

  - interval: 1m
    input_series:
      - {series: 'seawall_mirror_wanted_memory_limit_bytes{job="seawall",instance="a"}', values: 6442450944x10}
      - {series: 'seawall_mirror_wanted_memory_limit_bytes{job="seawall",instance="briefly"}', values: 6442450944 0x9}
    alert_rule_test:
      - {alertname: SeawallMirrorNeedsMemory, eval_time: 6m}
      - alertname: SeawallMirrorNeedsMemory
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, instance: a}
            exp_annotations:
              summary: "Seawall a has no room for a copy. Raise its memory limit to 6GiB."
              runbook: docs/guides/alerts.md#seawallmirrorneedsmemory

  - interval: 1m
    input_series:
      - {series: 'seawall_upstream_errors_total{job="seawall",instance="a"}', values: 0+6x9 60+600x30}
      - {series: 'seawall_proxy_requests_total{job="seawall",instance="a"}', values: 0+6000x40}
    alert_rule_test:
      - {alertname: SeawallUpstreamErrors, eval_time: 9m}
      - alertname: SeawallUpstreamErrors
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: seawall}
            exp_annotations:
              summary: "The apiservers answer over 1% of the requests with a 5xx."
              runbook: docs/guides/alerts.md#seawallupstreamerrors

  - interval: 1m
    input_series:
      - {series: 'seawall_etcd_growth_bytes_per_second{job="seawall",instance="a",workload="scanner",resource="reports"}', values: 0x4 2000000x30}
      - {series: 'seawall_etcd_growth_bytes_per_second{job="seawall",instance="a",workload="web",resource="leases"}', values: 0x40}
    alert_rule_test:
      - {alertname: SeawallEtcdGrowing, eval_time: 3m}
      - alertname: SeawallEtcdGrowing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: seawall, workload: scanner, resource: reports}
            exp_annotations:
              summary: "scanner grows etcd with reports, by 2M bytes a second."
              runbook: docs/guides/alerts.md#seawalletcdgrowing
