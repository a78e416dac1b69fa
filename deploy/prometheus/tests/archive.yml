rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: no run from 0h to 5h
    interval: 1m
    input_series:
      - {series: 'provenance_archive_clock_timestamp_seconds{prefix="provenance"}', values: 0x299 18000x30}
      - {series: 'provenance_archive_failed{prefix="provenance"}', values: 0x330}
    alert_rule_test:
      - {alertname: ProvenanceArchiveBehind, eval_time: 210m}
      - alertname: ProvenanceArchiveBehind
        eval_time: 211m
        exp_alerts:
          - exp_labels: {severity: ticket, prefix: provenance}
            exp_annotations:
              summary: The archive of provenance has fallen behind
              description: Erased records stay past their deadline, the topics are not trimmed, and questions get slower.
              runbook: deploy/runbooks/ProvenanceArchiveBehind.md
      - {alertname: ProvenanceArchiveBehind, eval_time: 301m}

  - name: every run fails for three hours, from the first, and then the series is deleted
    interval: 1m
    input_series:
      - {series: 'provenance_archive_failed{prefix="provenance"}', values: 1x179 stale}
    alert_rule_test:
      - {alertname: ProvenanceArchiveBehind, eval_time: 119m}
      - alertname: ProvenanceArchiveBehind
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: ticket, prefix: provenance}
            exp_annotations:
              summary: The archive of provenance has fallen behind
              description: Erased records stay past their deadline, the topics are not trimmed, and questions get slower.
              runbook: deploy/runbooks/ProvenanceArchiveBehind.md
      - {alertname: ProvenanceArchiveBehind, eval_time: 181m}
