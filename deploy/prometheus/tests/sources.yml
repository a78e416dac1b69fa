# Sources that report every minute. slow-sources.yml has those that take days.
rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 1m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: a feed with a max_pause of 20m dies at 30m, is back at 100m, and vouches at 130m; both workers report the hole
    interval: 1m
    input_series:
      - &clock_a {series: 'provenance_clock_timestamp_seconds{instance="a"}', values: 1000000+60x135}
      - &clock_b {series: 'provenance_clock_timestamp_seconds{instance="b"}', values: 999970+60x135}
      - &silent_a {series: 'provenance_source_silence{instance="a", path="desk", source="reopened"}', values: 1x135}
      - &silent_b {series: 'provenance_source_silence{instance="b", path="desk", source="reopened"}', values: 1x135}
      - &pause_a {series: 'provenance_source_max_pause_seconds{instance="a", path="desk", source="reopened"}', values: 1200x135}
      - &pause_b {series: 'provenance_source_max_pause_seconds{instance="b", path="desk", source="reopened"}', values: 1200x135}
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 1000000+60x30 1001800x68 1006000+60x35}
      - {series: 'provenance_source_heard_timestamp_seconds{instance="b", path="desk", source="reopened"}', values: 0x135}
      - {series: 'provenance_source_uncovered_seconds{instance="a", path="desk", source="reopened"}', values: 0x50 60+60x49 3000x28 0x5}
      - {series: 'provenance_source_uncovered_seconds{instance="b", path="desk", source="reopened"}', values: 0x50 30+60x49 3000x28 0x5}
    promql_expr_test:
      - {expr: &holes 'sum(path_source:provenance_source_hole_seconds:max)', eval_time: 99m, exp_samples: [{value: 0}]}
      - {expr: *holes, eval_time: 101m, exp_samples: [{value: 3000}]}
      # The feed's return does not resolve it, even for a moment.
      - {expr: 'sum(count_over_time(ALERTS{alertname="ProvenanceCoverageHole", alertstate="firing"}[2h]))', eval_time: 129m, exp_samples: [{value: 64}]}
    alert_rule_test:
      - {alertname: ProvenanceCoverageHole, eval_time: 65m}
      - alertname: ProvenanceCoverageHole
        eval_time: 66m
        exp_alerts:
          - exp_labels: &reopened {severity: ticket, path: desk, source: reopened}
            exp_annotations:
              summary: The outcome source reopened on desk has a hole in its coverage
              description: 16m 0s of the open windows is not covered. Labels that span it get no value until the source vouches for it.
              runbook: deploy/runbooks/ProvenanceCoverageHole.md
      - {alertname: ProvenanceCoverageHole, eval_time: 130m}
      - {alertname: ProvenanceOutcomeFeedSilent, eval_time: 80m}
      - alertname: ProvenanceOutcomeFeedSilent
        eval_time: 81m
        exp_alerts:
          - exp_labels: *reopened
            exp_annotations:
              summary: The outcome source reopened on desk has gone quiet
              description: It has sent neither an outcome nor a heartbeat for longer than its limit.
              runbook: deploy/runbooks/ProvenanceOutcomeFeedSilent.md
      - {alertname: ProvenanceOutcomeFeedSilent, eval_time: 100m}

  - name: a feed that never pauses declares an outage of a millisecond at 30m
    interval: 1m
    input_series:
      - *clock_a
      - *silent_a
      - *pause_a
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 1000000+60x60}
      - {series: 'provenance_source_uncovered_seconds{instance="a", path="desk", source="reopened"}', values: 0x29 0.001x30}
    alert_rule_test:
      - {alertname: ProvenanceCoverageHole, eval_time: 44m}
      - alertname: ProvenanceCoverageHole
        eval_time: 45m
        exp_alerts:
          - exp_labels: *reopened
            exp_annotations:
              summary: The outcome source reopened on desk has a hole in its coverage
              description: 1ms of the open windows is not covered. Labels that span it get no value until the source vouches for it.
              runbook: deploy/runbooks/ProvenanceCoverageHole.md

  - name: a hole is there from the first scrape; its worker vanishes at 20m, and one with no partition does not resolve it
    interval: 1m
    input_series:
      - {series: 'provenance_clock_timestamp_seconds{instance="a"}', values: 1000000+60x19 stale}
      - {series: 'provenance_source_silence{instance="a", path="desk", source="reopened"}', values: 1x19 stale}
      - {series: 'provenance_source_max_pause_seconds{instance="a", path="desk", source="reopened"}', values: 1200x19 stale}
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 1000000+60x19 stale}
      - {series: 'provenance_source_uncovered_seconds{instance="a", path="desk", source="reopened"}', values: 600x19 stale}
      - {series: 'provenance_source_uncovered_seconds{instance="b", path="desk", source="reopened"}', values: _x25 0x60}
    promql_expr_test:
      - {expr: &hole_firing 'count(ALERTS{alertname="ProvenanceCoverageHole", alertstate="firing"})', eval_time: 16m, exp_samples: [{value: 1}]}
      - {expr: *hole_firing, eval_time: 70m, exp_samples: [{value: 1}]}
      - {expr: *hole_firing, eval_time: 85m}

  - name: a silent source has never been heard
    interval: 1m
    input_series:
      - *clock_a
      - *silent_a
      - *pause_a
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 0x20}
      - {series: 'provenance_source_uncovered_seconds{instance="a", path="desk", source="reopened"}', values: 60+60x20}
    promql_expr_test:
      - {expr: *hole_firing, eval_time: 16m, exp_samples: [{value: 1}]}

  - name: a pause of an hour, within a max_pause of two, is no alert
    interval: 1m
    input_series:
      - *clock_a
      - *silent_a
      - {series: 'provenance_source_max_pause_seconds{instance="a", path="desk", source="reopened"}', values: 7200x100}
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 1000000+60x30 1001800x60 1005520+60x8}
      - {series: 'provenance_source_uncovered_seconds{instance="a", path="desk", source="reopened"}', values: 0x100}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{source="reopened"}[2h])', eval_time: 100m}

  - name: the partition with the last report has no worker from 30m to 35m, which sets no slower rhythm
    interval: 1m
    input_series:
      - *clock_b
      - *silent_b
      - *pause_b
      - {series: 'provenance_source_heard_timestamp_seconds{instance="a", path="desk", source="reopened"}', values: 999970+60x29 stale}
      - {series: 'provenance_source_heard_timestamp_seconds{instance="b", path="desk", source="reopened"}', values: 950000x34 1002070+60x25}
      - {series: 'provenance_source_uncovered_seconds{instance="b", path="desk", source="reopened"}', values: 0x60}
    promql_expr_test:
      - {expr: 'round(sum(path_source:provenance_source_quiet_seconds:limit))', eval_time: 60m, exp_samples: [{value: 330}]}

  - name: from 120m to 200m the ids of one source match nothing, on two workers, beside a source a hundred times as busy
    interval: 1m
    input_series:
      - {series: 'provenance_source_outcomes_total{instance="a", path="desk", source="helpdesk", result="joined"}', values: 0+200x240}
      - {series: 'provenance_source_outcomes_total{instance="a", path="desk", source="helpdesk", result="orphaned"}', values: 0+4x240}
      - {series: 'provenance_source_outcomes_total{instance="a", path="desk", source="qa", result="joined"}', values: 0+1x120 120x79 121+1x39}
      - {series: 'provenance_source_outcomes_total{instance="b", path="desk", source="qa", result="joined"}', values: 0+1x120 120x79 121+1x39}
      - {series: 'provenance_source_outcomes_total{instance="a", path="desk", source="qa", result="orphaned"}', values: 0x120 1+1x79 80x39}
      - {series: 'provenance_source_outcomes_total{instance="b", path="desk", source="qa", result="refused"}', values: 0x120 1+1x79 80x39}
    alert_rule_test:
      - {alertname: ProvenanceOutcomesNotJoining, eval_time: 165m}
      - alertname: ProvenanceOutcomesNotJoining
        eval_time: 166m
        exp_alerts:
          - exp_labels: {severity: ticket, path: desk, source: qa}
            exp_annotations:
              summary: Outcomes from qa on desk are not joining their decisions
              description: 23.33% joined in the last hour that had any. The rest were orphaned or refused.
              runbook: deploy/runbooks/ProvenanceOutcomesNotJoining.md
      - {alertname: ProvenanceOutcomesNotJoining, eval_time: 231m}

  - name: a restart resets a healthy source's counters; another's worker vanishes while all its outcomes are refused
    interval: 1m
    input_series:
      - {series: 'provenance_source_outcomes_total{path="desk", source="helpdesk", result="joined"}', values: 9000+10x20 _x2 0+10x100}
      - {series: 'provenance_source_outcomes_total{path="desk", source="helpdesk", result="orphaned"}', values: 800x20 _x2 0x100}
      - {series: 'provenance_source_outcomes_total{path="desk", source="qa", result="joined"}', values: 0x20 stale}
      - {series: 'provenance_source_outcomes_total{path="desk", source="qa", result="refused"}', values: 0+1x20 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{source="helpdesk"}[2h])', eval_time: 120m}
      - {expr: 'count(ALERTS{alertname="ProvenanceOutcomesNotJoining", alertstate="firing", source="qa"})', eval_time: 120m, exp_samples: [{value: 1}]}
