rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: one worker's clock stands still from 60m to 120m, and nothing else is blamed
    interval: 1m
    input_series:
      - {series: 'provenance_clock_timestamp_seconds{instance="a"}', values: 0+60x125}
      - {series: 'provenance_clock_timestamp_seconds{instance="b"}', values: 0+60x60 3600x58 7200+60x5}
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+10x60 600x58 1200+10x5}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceDecisionsStopped"}[2h])', eval_time: 125m}
    alert_rule_test:
      - {alertname: ProvenanceClockStalled, eval_time: 75m}
      - alertname: ProvenanceClockStalled
        eval_time: 76m
        exp_alerts: &stalled
          - exp_labels: {severity: page}
            exp_annotations:
              summary: The sidecar's clock is not keeping up
              description: Until it does, no gap is detected and no label matures.
              runbook: deploy/runbooks/ProvenanceClockStalled.md
      - {alertname: ProvenanceClockStalled, eval_time: 120m}

  - name: a backfill is far behind, but gaining
    interval: 1m
    input_series:
      - {series: provenance_clock_timestamp_seconds, values: -86400+600x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceClockStalled", alertstate="firing"}[30m])', eval_time: 30m}

  - name: the workers are up, but at 10m the clock vanishes with their partitions
    interval: 1m
    input_series:
      - {series: provenance_clock_timestamp_seconds, values: 0+60x9 stale}
      - {series: provenance_partitions_owned, values: 6x9 0x10}
    alert_rule_test:
      - {alertname: ProvenanceClockStalled, eval_time: 14m}
      - {alertname: ProvenanceClockStalled, eval_time: 15m, exp_alerts: *stalled}

  - name: one worker fails at 5m and the last vanishes from 10m to 20m, while another deployment is fine
    interval: 1m
    input_series:
      - {series: 'up{namespace="live", job="provenance-sidecar", instance="a"}', values: 1x4 0x20}
      - {series: 'up{namespace="live", job="provenance-sidecar", instance="b"}', values: 1x9 stale _x9 1x5}
      - {series: 'up{namespace="staging", job="provenance-sidecar", instance="c"}', values: 1x25}
    alert_rule_test:
      - {alertname: ProvenanceSidecarAbsent, eval_time: 14m}
      - alertname: ProvenanceSidecarAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, namespace: live, job: provenance-sidecar}
            exp_annotations: &absent
              summary: No sidecar worker is answering
              description: Traceability is not being watched. Records wait in Kafka for as long as their topics keep them.
              runbook: deploy/runbooks/ProvenanceSidecarAbsent.md
      - {alertname: ProvenanceSidecarAbsent, eval_time: 20m}

  - name: the sidecar has never been scraped
    alert_rule_test:
      - alertname: ProvenanceSidecarAbsent
        eval_time: 5m
        exp_alerts: [{exp_labels: {severity: page, job: provenance-sidecar}, exp_annotations: *absent}]

  - name: Redis passes 80% at 10m and 95% at 30m, and gets more memory at 40m; one with no limit stays silent
    interval: 1m
    input_series:
      - {series: 'provenance_redis_used_bytes{namespace="live"}', values: 50x9 85x19 96x15}
      - {series: 'provenance_redis_max_bytes{namespace="live"}', values: 100x39 200x5}
      - {series: 'provenance_redis_used_bytes{namespace="unlimited"}', values: 50x45}
      - {series: 'provenance_redis_max_bytes{namespace="unlimited"}', values: 0x45}
    promql_expr_test:
      - {expr: &paging 'count(ALERTS{alertname="ProvenanceRedisNearlyFull", alertstate="firing", severity="page"})', eval_time: 34m}
      - {expr: *paging, eval_time: 35m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - {alertname: ProvenanceRedisNearlyFull, eval_time: 24m}
      - alertname: ProvenanceRedisNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket, namespace: live}
            exp_annotations:
              summary: The sidecar's Redis is nearly full
              description: 85% of maxmemory is used. When it is full, no label is written.
              runbook: deploy/runbooks/ProvenanceRedisNearlyFull.md
      - {alertname: ProvenanceRedisNearlyFull, eval_time: 40m}

  - name: the disk of Kvrocks passes 80% at 10m and 90% at 30m, and is enlarged at 40m; one worker goes at 20m
    interval: 1m
    input_series:
      - {series: 'provenance_kvrocks_disk_used_bytes{instance="a"}', values: 50x9 85x19 91x15}
      - {series: 'provenance_kvrocks_disk_max_bytes{instance="a"}', values: 100x39 200x5}
      - {series: 'provenance_kvrocks_disk_used_bytes{instance="b"}', values: 50x9 85x9 stale}
      - {series: 'provenance_kvrocks_disk_max_bytes{instance="b"}', values: 100x19 stale}
    promql_expr_test:
      - {expr: &disk 'count(ALERTS{alertname="ProvenanceKvrocksDiskNearlyFull", alertstate="firing", severity="page"})', eval_time: 34m}
      - {expr: *disk, eval_time: 35m, exp_samples: [{value: 1}]}
    alert_rule_test:
      - {alertname: ProvenanceKvrocksDiskNearlyFull, eval_time: 24m}
      - alertname: ProvenanceKvrocksDiskNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The disk of the sidecar's Kvrocks is nearly full
              description: 85% of it is used. When it is full, no label is written.
              runbook: deploy/runbooks/ProvenanceKvrocksDiskNearlyFull.md
      - {alertname: ProvenanceKvrocksDiskNearlyFull, eval_time: 40m}

  - name: from 10m one worker may not trim the log, it restarts at 25m, and its series vanishes at 50m
    interval: 1m
    input_series:
      - {series: 'provenance_log_trim_failing{instance="a"}', values: 0x60}
      - {series: 'provenance_log_trim_failing{instance="b"}', values: 0x9 1x14 0 1x23 stale}
    alert_rule_test:
      - {alertname: ProvenanceLogNotTrimmed, eval_time: 39m}
      - alertname: ProvenanceLogNotTrimmed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The sidecar cannot trim its internal log
              description: The log keeps a copy of every record, erased ones too, and grows until this is mended.
              runbook: deploy/runbooks/ProvenanceLogNotTrimmed.md
      - {alertname: ProvenanceLogNotTrimmed, eval_time: 55m}
