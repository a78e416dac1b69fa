rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: from 60m to 90m half of the decisions lack their policy version
    interval: 1m
    input_series:
      - {series: 'provenance_parts_total{instance="a", path="desk", part="policy", result="linked"}', values: 0+50x60 3000x29 3050+50x30}
      - {series: 'provenance_parts_total{instance="a", path="desk", part="policy", result="missing"}', values: 0x60 50+50x29 1500x30}
      - {series: 'provenance_parts_total{instance="b", path="desk", part="policy", result="linked"}', values: 0+50x121}
      - {series: 'provenance_parts_total{instance="b", path="desk", part="policy", result="missing"}', values: 0x121}
      - {series: 'provenance_parts_total{instance="a", path="desk", part="action", result="linked"}', values: 0+50x121}
      - {series: 'provenance_parts_total{instance="a", path="desk", part="action", result="missing"}', values: 0x121}
    alert_rule_test:
      - {alertname: ProvenanceTraceabilityDropped, eval_time: 74m}
      - alertname: ProvenanceTraceabilityDropped
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: page, path: desk, part: policy}
            exp_annotations:
              summary: Decisions on desk are missing their policy
              description: 87.5% linked in the last hour. The rest cannot be trained on.
              runbook: deploy/runbooks/ProvenanceTraceabilityDropped.md
      - {alertname: ProvenanceTraceabilityDropped, eval_time: 95m}

  - name: a few gaps on a quiet path wake nobody, though nothing links
    interval: 10m
    input_series:
      - {series: 'provenance_parts_total{path="desk", part="policy", result="linked"}', values: 0x6}
      - {series: 'provenance_parts_total{path="desk", part="policy", result="missing"}', values: 0+1x6}
    promql_expr_test:
      - {expr: 'path:provenance_traceability:ratio1h', eval_time: 60m, exp_samples: [{labels: 'path:provenance_traceability:ratio1h{path="desk"}', value: 0}]}
      - {expr: 'count_over_time(ALERTS{alertname=~".*Traceability.*"}[1h])', eval_time: 60m}

  - name: a lull does not resolve the page, and the lull after a recovery does not repeat it
    interval: 1m
    input_series:
      - {series: 'provenance_parts_total{path="desk", part="policy", result="linked"}', values: 0x29 2x30}
      - {series: 'provenance_parts_total{path="desk", part="policy", result="missing"}', values: 0+4x5 20x54}
    promql_expr_test:
      - {expr: &paging 'count(ALERTS{alertname="ProvenanceTraceabilityDropped", alertstate="firing"})', eval_time: 29m, exp_samples: [{value: 1}]}
      - {expr: *paging, eval_time: 30m}
      - {expr: *paging, eval_time: 50m}

  - name: a restart resets the counters, which is no drop
    interval: 1m
    input_series:
      - {series: 'provenance_parts_total{path="desk", part="policy", result="linked"}', values: 90000+100x20 _x2 0+100x20}
      - {series: 'provenance_parts_total{path="desk", part="policy", result="missing"}', values: 800x20 _x2 0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname=~".*Traceability.*"}[1h])', eval_time: 43m}

  - name: workers that vanish in an incident do not resolve it, until its hour has passed
    interval: 1m
    input_series:
      - {series: 'provenance_parts_total{path="desk", part="policy", result="linked"}', values: 0x10 stale}
      - {series: 'provenance_parts_total{path="desk", part="policy", result="missing"}', values: 0+100x10 stale}
    promql_expr_test:
      - {expr: *paging, eval_time: 40m, exp_samples: [{value: 1}]}
      - {expr: *paging, eval_time: 75m}

  - name: a steady 4% of gaps is a ticket and never a page
    interval: 1m
    input_series:
      - {series: 'provenance_parts_total{path="desk", part="recommendation", result="linked"}', values: 0+96x60 5860+100x240}
      - {series: 'provenance_parts_total{path="desk", part="recommendation", result="missing"}', values: 0+4x60 240x240}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceTraceabilityDropped"}[5h])', eval_time: 300m}
    alert_rule_test:
      - {alertname: ProvenanceTraceabilityEroding, eval_time: 32m}
      - alertname: ProvenanceTraceabilityEroding
        eval_time: 33m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk, part: recommendation}
            exp_annotations:
              summary: Some decisions on desk keep missing their recommendation
              description: 96% linked in the last day, which is below the objective.
              runbook: deploy/runbooks/ProvenanceTraceabilityEroding.md
      - {alertname: ProvenanceTraceabilityEroding, eval_time: 245m}
