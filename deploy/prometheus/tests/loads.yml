# What is loaded stays out of the counters that the other alerts watch, so only the clock and coverage are tried here.
rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: a load of history holds the clock from 10m to 100m, reading until 60m and then writing labels, beside live traffic
    interval: 1m
    input_series:
      - {series: up, values: 1x130}
      - {series: 'up{job="provenance-sidecar"}', values: 1x130}
      - {series: provenance_partitions_owned, values: 6x130}
      - {series: provenance_clock_timestamp_seconds, values: 0+60x10 600x89 6060+60x30}
      - {series: 'provenance_loaded_records_total{result="accepted"}', values: 0x10 0+500000x49 24500000x70}
      - {series: 'provenance_loaded_records_total{result="quarantined"}', values: 0x10 0+5000x49 245000x70}
      - {series: 'provenance_loaded_quarantined_total{path="desk", reason="unknown_policy"}', values: 0x60 0+5000x39 195000x30}
      - {series: provenance_load_derivations_total, values: 0x60 0+200000x39 7800000x30}
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+10x130}
      - {series: 'provenance_parts_total{path="desk", part="action", result="linked"}', values: 0+10x130}
      - {series: 'provenance_awaiting{path="desk", part="action"}', values: 0x60 9000x70}
      - {series: 'provenance_source_silence{path="desk", source="reopened"}', values: 1x130}
      - {series: 'provenance_source_max_pause_seconds{path="desk", source="reopened"}', values: 1200x130}
      - {series: 'provenance_source_heard_timestamp_seconds{path="desk", source="reopened"}', values: -200000x99 6000+60x30}
      - {series: 'provenance_source_uncovered_seconds{path="desk", source="reopened"}', values: 0x10 5000000x88 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 130m}

  - name: a load stops getting on at 30m, and is replaced at 60m
    interval: 1m
    input_series:
      - {series: provenance_clock_timestamp_seconds, values: 0x59 3600+60x5}
      - {series: 'provenance_loaded_records_total{result="accepted"}', values: 0+500000x30 15000000x35}
    alert_rule_test:
      - {alertname: ProvenanceClockStalled, eval_time: 40m}
      - alertname: ProvenanceClockStalled
        eval_time: 47m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: The sidecar's clock is not keeping up
              description: Until it does, no gap is detected and no label matures.
              runbook: deploy/runbooks/ProvenanceClockStalled.md
      - {alertname: ProvenanceClockStalled, eval_time: 62m}
