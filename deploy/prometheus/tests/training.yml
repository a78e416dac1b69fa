rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: the gate holds from 1h to 3h, and the worker that reports it is away for five minutes
    interval: 1m
    input_series:
      - {series: 'provenance_holds{instance="a", path="desk", target="needed", by="gate"}', values: 0x59 1x29 stale _x4 1x84 0x60}
      - {series: 'provenance_holds{instance="b", path="desk", target="needed", by="gate"}', values: 0x240}
      - {series: 'provenance_holds{instance="a", path="desk", target="needed", by="operator"}', values: 0x240}
    alert_rule_test:
      - {alertname: ProvenanceTrainingOnHold, eval_time: 59m}
      - alertname: ProvenanceTrainingOnHold
        eval_time: 94m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk, target: needed, by: gate}
            exp_annotations:
              summary: The gate keeps labels of desk, target needed, out of training
              description: Models learn nothing from the periods on hold. `sidecar hold` lists them, with the reasons.
              runbook: deploy/runbooks/ProvenanceTrainingOnHold.md
      - {alertname: ProvenanceTrainingOnHold, eval_time: 195m}
