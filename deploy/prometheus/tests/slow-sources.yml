# Sources that report once a day, or less. There are 288 samples in a day.
rule_files: [../rules/objectives.yml, ../rules/recording.yml, ../rules/alerts.yml]
evaluation_interval: 5m
group_eval_order: [provenance-objectives, provenance-traceability, provenance-flow, provenance-sources, provenance-subgroups, provenance-alerts]

tests:
  - name: feeds that vouch once a day are healthy from the first day, though a max_pause of 2h leaves them uncovered
    interval: 5m
    input_series:
      - &clock {series: provenance_clock_timestamp_seconds, values: 1000000+300x1100}
      # It sends nothing else.
      - &silent {series: 'provenance_source_silence{path="loans", source="bank"}', values: 1x1100}
      - &pause {series: 'provenance_source_max_pause_seconds{path="loans", source="bank"}', values: 7200x1100}
      - &daily {series: 'provenance_source_heard_timestamp_seconds{path="loans", source="bank"}', values: 1000000x287 1086400x287 1172800x287}
      - {series: 'provenance_source_uncovered_seconds{path="loans", source="bank"}', values: 0x23 0+300x263 0x23 0+300x263 0x23 0+300x263}
      # At 03:00 it vouches up to midnight, so that some time is always uncovered. One partition's clock is 0.5 s ahead.
      - {series: 'provenance_source_silence{path="loans", source="warehouse"}', values: 1x863}
      - {series: 'provenance_source_max_pause_seconds{path="loans", source="warehouse"}', values: 7200x863}
      - {series: 'provenance_source_heard_timestamp_seconds{path="loans", source="warehouse"}', values: 989200x287 1075600x287 1162000x287}
      - {series: 'provenance_source_uncovered_seconds{path="loans", source="warehouse"}', values: 3600.5+300x287 3600.5+300x287 3600.5+300x287}
      # It also sends an outcome at noon, which leaves a hole behind it until midnight.
      - {series: 'provenance_source_silence{path="loans", source="court"}', values: 1x863}
      - {series: 'provenance_source_max_pause_seconds{path="loans", source="court"}', values: 7200x863}
      - series: 'provenance_source_heard_timestamp_seconds{path="loans", source="court"}'
        values: 1000000x143 1043200x143 1086400x143 1129600x143 1172800x143 1216000x143
      - series: 'provenance_source_uncovered_seconds{path="loans", source="court"}'
        values: 0x23 0+300x119 36000x23 36000+300x119 0x23 0+300x119 36000x23 36000+300x119 0x23 0+300x119 36000x23 36000+300x119
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{path="loans"}[3d])', eval_time: 71h55m}

  - name: a daily feed misses its heartbeat at 48h, and vouches for both days at 72h
    interval: 5m
    input_series:
      - *clock
      - *silent
      - *pause
      - {series: 'provenance_source_heard_timestamp_seconds{path="loans", source="bank"}', values: 1000000x287 1086400x575 1259200x5}
      - {series: 'provenance_source_uncovered_seconds{path="loans", source="bank"}', values: 0x23 0+300x263 0x23 0+300x551 0x5}
    promql_expr_test:
      - {expr: &hole 'count(ALERTS{alertname="ProvenanceCoverageHole", alertstate="firing"})', eval_time: 50h30m}
      - {expr: *hole, eval_time: 50h35m, exp_samples: [{value: 1}]}
      - {expr: *hole, eval_time: 72h}
      # Two days are an outage, and do not become its rhythm.
      - {expr: 'sum(path_source:provenance_source_quiet_seconds:limit) / 3600', eval_time: 72h20m, exp_samples: [{value: 30}]}

  - name: a daily feed is on time at 48h, but its since leaves out one second
    interval: 5m
    input_series:
      - *clock
      - *silent
      - *pause
      - *daily
      - {series: 'provenance_source_uncovered_seconds{path="loans", source="bank"}', values: 0x23 0+300x263 0x23 0+300x263 1x23 1+300x263}
    promql_expr_test:
      - {expr: *hole, eval_time: 50h30m}
      - {expr: *hole, eval_time: 50h35m, exp_samples: [{value: 1}]}
      - {expr: 'count_over_time(ALERTS{alertname="ProvenanceOutcomeFeedSilent"}[3d])', eval_time: 60h}

  - name: a source with no silence has three days, and none if it has never been heard
    interval: 5m
    input_series:
      - *clock
      - {series: 'provenance_source_silence{path="desk", source="qa"}', values: 0x880}
      - {series: 'provenance_source_silence{path="desk", source="board"}', values: 0x880}
      - {series: 'provenance_source_heard_timestamp_seconds{path="desk", source="qa"}', values: 1000000x880}
      - {series: 'provenance_source_heard_timestamp_seconds{path="desk", source="board"}', values: 0x880}
    promql_expr_test:
      - {expr: &quiet 'count by (alertname, source) (ALERTS{path="desk", alertstate="firing"})', eval_time: 72h30m}
      - {expr: *quiet, eval_time: 72h35m, exp_samples: [{labels: '{alertname="ProvenanceOutcomeFeedSilent", source="qa"}', value: 1}]}

  - name: a source with one outcome a day joins twice, is refused three times, and joins again; a stray orphan is no alert
    interval: 5m
    input_series:
      - {series: 'provenance_source_outcomes_total{path="desk", source="board", result="joined"}', values: 0x11 1x287 2x1151 3x20}
      - {series: 'provenance_source_outcomes_total{path="desk", source="board", result="refused"}', values: 0x587 1x287 2x287 3x308}
      - {series: 'provenance_source_outcomes_total{path="desk", source="appeals", result="joined"}', values: 0x1472}
      - {series: 'provenance_source_outcomes_total{path="desk", source="appeals", result="orphaned"}', values: 0x99 1x1372}
      - {series: 'provenance_source_outcomes_total{path="desk", source="helpdesk", result="joined"}', values: 0+500x1472}
    promql_expr_test:
      - {expr: *quiet, eval_time: 97h10m}
      - {expr: *quiet, eval_time: 97h15m, exp_samples: &board [{labels: '{alertname="ProvenanceOutcomesNotJoining", source="board"}', value: 1}]}
      - {expr: *quiet, eval_time: 120h55m, exp_samples: *board}
      - {expr: *quiet, eval_time: 121h}
