# Every series keeps `namespace` and `job`, so one Prometheus can watch several deployments.
# A ratio is absent, never NaN, for a window in which nothing happened.
groups:
  - name: provenance-traceability
    rules:
      - record: path_part:provenance_traceability:ratio5m
        expr: |
          sum by (namespace, job, path, part) (increase(provenance_parts_total{result="linked"}[5m]))
          / (sum by (namespace, job, path, part) (increase(provenance_parts_total[5m])) > 0)
      - record: path_part:provenance_traceability:ratio1h
        expr: |
          sum by (namespace, job, path, part) (increase(provenance_parts_total{result="linked"}[1h]))
          / (sum by (namespace, job, path, part) (increase(provenance_parts_total[1h])) > 0)
      - record: path_part:provenance_traceability:ratio6h
        expr: |
          sum by (namespace, job, path, part) (increase(provenance_parts_total{result="linked"}[6h]))
          / (sum by (namespace, job, path, part) (increase(provenance_parts_total[6h])) > 0)
      - record: path_part:provenance_traceability:ratio1d
        expr: |
          sum by (namespace, job, path, part) (increase(provenance_parts_total{result="linked"}[1d]))
          / (sum by (namespace, job, path, part) (increase(provenance_parts_total[1d])) > 0)
      # The weakest part. No more than this share of the path's decisions is traceable.
      - record: path:provenance_traceability:ratio1h
        expr: min by (namespace, job, path) (path_part:provenance_traceability:ratio1h)

  - name: provenance-flow
    rules:
      - record: path:provenance_decisions:increase30m
        expr: sum by (namespace, job, path) (increase(provenance_decisions_total[30m]))
      - record: path_part:provenance_awaiting:sum
        expr: sum by (namespace, job, path, part) (provenance_awaiting)
      - record: path:provenance_outcome_join:ratio1h
        expr: |
          sum by (namespace, job, path) (increase(provenance_outcomes_total{result="joined"}[1h]))
          / (sum by (namespace, job, path) (increase(provenance_outcomes_total[1h])) > 0)
      - record: path_target:provenance_censored:ratio1h
        expr: |
          sum by (namespace, job, path, target) (increase(provenance_labels_matured_total{observation_state="censored"}[1h]))
          / (sum by (namespace, job, path, target) (increase(provenance_labels_matured_total[1h])) > 0)
      - record: path:provenance_override:ratio1h
        expr: |
          sum by (namespace, job, path) (increase(provenance_overrides_total[1h]))
          / (sum by (namespace, job, path) (increase(provenance_decisions_total[1h])) > 0)
      - record: job:provenance_clock_delay_seconds:max
        expr: time() - min by (namespace, job) (provenance_clock_timestamp_seconds)
      # Present while a load is getting on. One that is stuck soon stops counting.
      - record: job:provenance_load_progress:increase10m
        expr: |
          sum by (namespace, job) (increase(provenance_loaded_records_total[10m])) > 0
          or sum by (namespace, job) (increase(provenance_load_derivations_total[10m])) > 0
      - record: job:provenance_redis_used:ratio
        expr: max by (namespace, job) (provenance_redis_used_bytes / (provenance_redis_max_bytes > 0))
      - record: job:provenance_kvrocks_disk_used:ratio
        expr: max by (namespace, job) (provenance_kvrocks_disk_used_bytes / (provenance_kvrocks_disk_max_bytes > 0))

  # Times are by the sidecar's clock rather than the wall's, so that lag does not make a source look quiet.
  - name: provenance-sources
    rules:
      - record: path_source:provenance_source_heard_timestamp_seconds:max
        expr: max by (namespace, job, path, source) (provenance_source_heard_timestamp_seconds)
      - record: path_source:provenance_source_quiet_seconds:min
        expr: |
          min by (namespace, job) (provenance_clock_timestamp_seconds)
          - on (namespace, job) group_right () path_source:provenance_source_heard_timestamp_seconds:max
      # Every worker reports the same holes, so they are not added up. A worker with no clock knows of none.
      - record: path_source:provenance_source_uncovered_seconds:max
        expr: |
          max by (namespace, job, path, source) (
            provenance_source_uncovered_seconds and on (namespace, job, instance) provenance_clock_timestamp_seconds > 0
          )
      # The part of that which lies before the source's last report: each worker's figure, less the present silence
      # beyond max_pause by that worker's own clock.
      - record: path_source:provenance_source_hole_seconds:max
        expr: |
          clamp_min(max by (namespace, job, path, source) (
            provenance_source_uncovered_seconds - clamp_min(
              (provenance_clock_timestamp_seconds > 0)
              - on (namespace, job, instance) group_right () provenance_source_max_pause_seconds
              - on (namespace, job, path, source) group_left () path_source:provenance_source_heard_timestamp_seconds:max,
              0
            )
          ), 0)
      # The last report that had no hole behind it, or 0. The clocks of a worker's partitions differ by about half a
      # second, so less than 0.9 s is no hole, unless no silence was subtracted and the figure is exact. It never goes
      # back, as `heard` does while the partition with the last report has no worker.
      - record: path_source:provenance_source_complete_timestamp_seconds:max
        expr: |
          path_source:provenance_source_heard_timestamp_seconds:max and path_source:provenance_source_hole_seconds:max < 0.9
            unless path_source:provenance_source_hole_seconds:max == (path_source:provenance_source_uncovered_seconds:max > 0)
            unless path_source:provenance_source_heard_timestamp_seconds:max
              < last_over_time(path_source:provenance_source_complete_timestamp_seconds:max[1d])
          or last_over_time(path_source:provenance_source_complete_timestamp_seconds:max[1d])
            and path_source:provenance_source_hole_seconds:max
          or 0 * path_source:provenance_source_hole_seconds:max
      # How long ago that was. It grows while the source is quiet, and also while it reports but leaves a hole open.
      - record: path_source:provenance_source_behind_seconds:min
        expr: |
          min by (namespace, job) (provenance_clock_timestamp_seconds > 0)
          - on (namespace, job) group_right () path_source:provenance_source_complete_timestamp_seconds:max
      # How far behind it had fallen when it caught up: its rhythm. Over 30 hours is an outage, and sets no rhythm.
      - record: path_source:provenance_source_behind_seconds:peak
        expr: |
          path_source:provenance_source_behind_seconds:min offset 1m <= 30 * 3600
          and path_source:provenance_source_complete_timestamp_seconds:max
            > path_source:provenance_source_complete_timestamp_seconds:max offset 1m
      - record: path_source:provenance_outcome_join:ratio1h
        expr: |
          sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result="joined"}[1h]))
          / (sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total[1h])) > 0)
      - record: path_source:provenance_outcome_join:ratio1d
        expr: |
          sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result="joined"}[1d]))
          / (sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total[1d])) > 0)
      - record: path_source:provenance_outcome_join:ratio1w
        expr: |
          sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result="joined"}[1w]))
          / (sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total[1w])) > 0)

  # Groups may differ for good reasons, so what is watched is a change in the difference: the last six hours
  # ("recent") against the week before them ("before").
  - name: provenance-subgroups
    rules:
      - record: group_action:provenance_actions:increase6h
        expr: sum by (namespace, job, path, attribute, group, action) (increase(provenance_actions_total[6h]))
      # An action that a group got in only one of the periods counts as zero in the other.
      - record: group_action:provenance_actions:count
        labels: {period: before}
        expr: |
          sum_over_time(group_action:provenance_actions:increase6h[7d:6h] offset 6h)
          or 0 * group_action:provenance_actions:increase6h
      - record: group_action:provenance_actions:count
        labels: {period: recent}
        expr: |
          group_action:provenance_actions:increase6h
          or 0 * sum without (period) (group_action:provenance_actions:count{period="before"})
      - record: group:provenance_actions:count
        expr: sum without (action) (group_action:provenance_actions:count)
      - record: group:provenance_actions_of_others:count
        expr: |
          sum without (group) (group:provenance_actions:count)
          - ignoring (group) group_right () group:provenance_actions:count
      # The share of the group that got the action, less the share of everyone else.
      - record: group_action:provenance_action_gap:ratio
        expr: |
          group_action:provenance_actions:count / ignoring (action) group_left () (group:provenance_actions:count > 0)
          -
          (
            sum without (group) (group_action:provenance_actions:count)
            - ignoring (group) group_right () group_action:provenance_actions:count
          ) / ignoring (action) group_left () (group:provenance_actions_of_others:count > 0)
      - record: group_action:provenance_action_gap:change
        expr: |
          group_action:provenance_action_gap:ratio{period="recent"}
          - ignoring (period) group_action:provenance_action_gap:ratio{period="before"}
      # The most that the standard error of that change can be: no share has a variance above 0.25 / n.
      - record: group:provenance_action_gap:standard_error
        expr: |
          sqrt(sum without (period) (0.25 / group:provenance_actions:count + 0.25 / group:provenance_actions_of_others:count))
