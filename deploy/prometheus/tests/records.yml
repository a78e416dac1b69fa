rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: actions stop at 60m and come back at 120m
    interval: 1m
    input_series:
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+10x150}
      - {series: 'provenance_parts_total{path="desk", part="action", result="linked"}', values: 0+10x60 600x59 1210+10x29}
      - {series: 'provenance_awaiting{path="desk", part="action"}', values: 100x60 110+10x59 100x29}
    alert_rule_test:
      - {alertname: ProvenanceActionsPilingUp, eval_time: 90m}
      - alertname: ProvenanceActionsPilingUp
        eval_time: 91m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk, part: action}
            exp_annotations:
              summary: Actions on desk are not being confirmed
              description: 410 decisions await their action, and under half as many actions as decisions arrive.
              runbook: deploy/runbooks/ProvenanceActionsPilingUp.md
      - {alertname: ProvenanceActionsPilingUp, eval_time: 122m}

  - name: garbage arrives from 40m to 60m; a busy path's trickle and its gaps are no surge
    interval: 1m
    input_series:
      - {series: 'provenance_quarantined_total{path="none", reason="undecodable"}', values: 0x40 30+30x19 600x40}
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+1000x100}
      - {series: 'provenance_quarantined_total{path="desk", reason="no_decision"}', values: 0+10x100}
      - {series: 'provenance_quarantined_total{path="desk", reason="missing_action"}', values: 0+500x100}
    alert_rule_test:
      - {alertname: ProvenanceQuarantineSurge, eval_time: 50m}
      - alertname: ProvenanceQuarantineSurge
        eval_time: 51m
        exp_alerts:
          - exp_labels: {severity: ticket, path: none, reason: undecodable}
            exp_annotations:
              summary: Records on none are being quarantined as undecodable
              description: 330 in the last 30 minutes.
              runbook: deploy/runbooks/ProvenanceQuarantineSurge.md
      - {alertname: ProvenanceQuarantineSurge, eval_time: 91m}

  - name: three decisions name an unpublished policy at 40m
    interval: 1m
    input_series:
      - {series: 'provenance_quarantined_total{path="desk", reason="unknown_policy"}', values: 0x39 3x40}
    alert_rule_test:
      - {alertname: ProvenanceUnknownPolicy, eval_time: 44m}
      - alertname: ProvenanceUnknownPolicy
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk}
            exp_annotations:
              summary: Decisions on desk name a policy version that was never published
              description: 3 in the last 30 minutes. Publishing the version heals them.
              runbook: deploy/runbooks/ProvenanceUnknownPolicy.md
      - {alertname: ProvenanceUnknownPolicy, eval_time: 71m}

  - name: decisions stop from 60m to 120m; a path that is always quiet stays silent
    interval: 1m
    input_series:
      - {series: provenance_clock_timestamp_seconds, values: 0+60x125}
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+10x60 600x58 610+10x5}
      - {series: 'provenance_decisions_total{path="appeals"}', values: 0x10 3x114}
    alert_rule_test:
      - {alertname: ProvenanceDecisionsStopped, eval_time: 94m}
      - alertname: ProvenanceDecisionsStopped
        eval_time: 95m
        exp_alerts:
          - exp_labels: {severity: page, path: desk}
            exp_annotations:
              summary: No decisions are arriving on desk
              description: None in 30 minutes, at a time when there usually are some.
              runbook: deploy/runbooks/ProvenanceDecisionsStopped.md
      - {alertname: ProvenanceDecisionsStopped, eval_time: 120m}

  - name: a desk that closes at the same hour as yesterday has not stopped
    interval: 2m
    input_series:
      - {series: 'provenance_decisions_total{path="desk"}', values: 0+20x30 600x689 620+20x29 1200x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceDecisionsStopped"}[2h])', eval_time: 26h}

  - name: the ratios on the dashboard add up the workers
    interval: 1m
    input_series:
      - {series: 'provenance_decisions_total{instance="a", path="desk"}', values: 0+6x60}
      - {series: 'provenance_decisions_total{instance="b", path="desk"}', values: 0+2x60}
      - {series: 'provenance_overrides_total{instance="b", path="desk"}', values: 0+1x60}
      - {series: 'provenance_outcomes_total{instance="a", path="desk", result="joined"}', values: 0+3x60}
      - {series: 'provenance_outcomes_total{instance="b", path="desk", result="orphaned"}', values: 0+1x60}
      - {series: 'provenance_outcomes_total{instance="a", path="idle", result="joined"}', values: 0x60}
      - {series: 'provenance_labels_matured_total{path="desk", target="t", observation_state="censored"}', values: 0+1x60}
      - {series: 'provenance_labels_matured_total{path="desk", target="t", observation_state="exposed"}', values: 0+3x60}
    promql_expr_test:
      - {expr: 'sum by (path) (path:provenance_override:ratio1h)', eval_time: 1h, exp_samples: [{labels: '{path="desk"}', value: 0.125}]}
      - {expr: 'sum by (path) (path:provenance_outcome_join:ratio1h)', eval_time: 1h, exp_samples: [{labels: '{path="desk"}', value: 0.75}]}
      - {expr: 'sum by (target) (path_target:provenance_censored:ratio1h)', eval_time: 1h, exp_samples: [{labels: '{target="t"}', value: 0.25}]}

  - name: a filter keeps no outcome until it is mended at 8h, beside one that keeps a few
    interval: 1m
    input_series:
      - {series: 'provenance_mapped_records_total{input="crm", mapping="2", type="outcome", result="filtered"}', values: 0+20x540}
      - {series: 'provenance_mapped_records_total{input="crm", mapping="2", type="outcome", result="kept"}', values: 0x480 1+1x59}
      - {series: 'provenance_mapped_records_total{input="crm", mapping="3", type="outcome", result="filtered"}', values: 0+20x540}
      - {series: 'provenance_mapped_records_total{input="crm", mapping="3", type="outcome", result="kept"}', values: 0x200 1x339}
    alert_rule_test:
      - {alertname: ProvenanceInputFilteredOut, eval_time: 6h}
      - alertname: ProvenanceInputFilteredOut
        eval_time: 7h
        exp_alerts:
          - exp_labels: {severity: ticket, input: crm, mapping: "2", type: outcome}
            exp_annotations:
              summary: Filters leave out every outcome of input crm
              description: Its [[records]] table 2 has kept no message. Check its where.
              runbook: deploy/runbooks/ProvenanceInputFilteredOut.md
      - {alertname: ProvenanceInputFilteredOut, eval_time: 490m}
