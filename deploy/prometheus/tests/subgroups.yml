rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: the north always got more, which is no alert; from 12h to 15h a new policy gives the south nothing
    interval: 1m
    input_series:
      - {series: 'provenance_actions_total{path="desk", policy_version="1", attribute="region", group="north", action="specialist"}', values: 0+8x1320}
      - {series: 'provenance_actions_total{path="desk", policy_version="1", attribute="region", group="north", action="queue"}', values: 0+2x1320}
      - {series: 'provenance_actions_total{path="desk", policy_version="1", attribute="region", group="south", action="specialist"}', values: 0+5x720 3600x179 3605+5x419}
      - {series: 'provenance_actions_total{path="desk", policy_version="1", attribute="region", group="south", action="queue"}', values: 0+5x720 3600x179 3605+5x419}
      - {series: 'provenance_actions_total{path="desk", policy_version="2", attribute="region", group="south", action="queue"}', values: 0x720 10+10x179 1800x419}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceSubgroupActionsDiverging"}[13h])', eval_time: 13h}
    alert_rule_test:
      - {alertname: ProvenanceSubgroupActionsDiverging, eval_time: 821m}
      - alertname: ProvenanceSubgroupActionsDiverging
        eval_time: 828m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk, attribute: region, group: south, action: specialist}
            exp_annotations:
              summary: On desk, region=south now gets specialist less often, relative to other groups
              <<: &down
                description: Its gap to the others has moved by -15% since the week before.
                runbook: deploy/runbooks/ProvenanceSubgroupActionsDiverging.md
          - exp_labels: {severity: ticket, path: desk, attribute: region, group: south, action: queue}
            exp_annotations:
              summary: On desk, region=south now gets queue more often, relative to other groups
              <<: &up
                description: Its gap to the others has moved by 15% since the week before.
                runbook: deploy/runbooks/ProvenanceSubgroupActionsDiverging.md
          - exp_labels: {severity: ticket, path: desk, attribute: region, group: north, action: specialist}
            exp_annotations: {<<: *up, summary: "On desk, region=north now gets specialist more often, relative to other groups"}
          - exp_labels: {severity: ticket, path: desk, attribute: region, group: north, action: queue}
            exp_annotations: {<<: *down, summary: "On desk, region=north now gets queue less often, relative to other groups"}
      - {alertname: ProvenanceSubgroupActionsDiverging, eval_time: 21h}

  - name: a handful of people swing from all to none, which could be chance
    interval: 1m
    input_series:
      - {series: 'provenance_actions_total{path="desk", attribute="region", group="north", action="specialist"}', values: 0+5x780}
      - {series: 'provenance_actions_total{path="desk", attribute="region", group="north", action="queue"}', values: 0+5x780}
      - {series: 'provenance_actions_total{path="desk", attribute="region", group="isles", action="specialist"}', values: 0x99 4x680}
      - {series: 'provenance_actions_total{path="desk", attribute="region", group="isles", action="queue"}', values: _x599 0 4x180}
    promql_expr_test:
      - {expr: 'round(sum(group_action:provenance_action_gap:change{group="isles", action="queue"}), 0.5)', eval_time: 13h, exp_samples: [{value: 1}]}
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceSubgroupActionsDiverging"}[13h])', eval_time: 13h}
