# Written by `make rules` from deploy/prometheus/rules. Edit those.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provenance-sidecar
spec:
  groups:
    - name: provenance-alerts
      rules:
        - alert: ProvenanceTraceabilityDropped
          expr: |
            path_part:provenance_traceability:ratio1h
              < on (namespace, job, path) group_left () (1 - 10 * (1 - path:provenance_traceability:objective))
            and last_over_time(path_part:provenance_traceability:ratio5m[1h])
              < on (namespace, job, path) group_left () (1 - 10 * (1 - path:provenance_traceability:objective))
            and sum by (namespace, job, path, part) (increase(provenance_parts_total{result="missing"}[1h])) >= 10
          for: 2m
          labels: {severity: page}
          annotations:
            summary: "Decisions on {{ $labels.path }} are missing their {{ $labels.part }}"
            description: "{{ $value | humanizePercentage }} linked in the last hour. The rest cannot be trained on."
            runbook: deploy/runbooks/ProvenanceTraceabilityDropped.md
        - alert: ProvenanceTraceabilityEroding
          expr: |
            path_part:provenance_traceability:ratio1d
              < on (namespace, job, path) group_left () path:provenance_traceability:objective
            and last_over_time(path_part:provenance_traceability:ratio6h[1d])
              < on (namespace, job, path) group_left () path:provenance_traceability:objective
            and sum by (namespace, job, path, part) (increase(provenance_parts_total{result="missing"}[1d])) >= 10
          for: 30m
          labels: {severity: ticket}
          annotations:
            summary: "Some decisions on {{ $labels.path }} keep missing their {{ $labels.part }}"
            description: "{{ $value | humanizePercentage }} linked in the last day, which is below the objective."
            runbook: deploy/runbooks/ProvenanceTraceabilityEroding.md
        - alert: ProvenanceActionsPilingUp
          expr: |
            path_part:provenance_awaiting:sum{part="action"} >= 50
            and sum by (namespace, job, path, part) (increase(provenance_parts_total{part="action", result="linked"}[30m]))
              < ignoring (part) group_left () 0.5 * path:provenance_decisions:increase30m
          for: 15m
          labels: {severity: ticket}
          annotations:
            summary: "Actions on {{ $labels.path }} are not being confirmed"
            description: "{{ $value | humanize }} decisions await their action, and under half as many actions as decisions arrive."
            runbook: deploy/runbooks/ProvenanceActionsPilingUp.md
        - alert: ProvenanceQuarantineSurge
          expr: |
            sum by (namespace, job, path, reason) (increase(provenance_quarantined_total{reason!~"missing_.*|unknown_policy"}[30m])) >= 20
            unless sum by (namespace, job, path, reason) (increase(provenance_quarantined_total[30m]))
              <= ignoring (reason) group_left () 0.05 * path:provenance_decisions:increase30m
          for: 10m
          labels: {severity: ticket}
          annotations:
            summary: "Records on {{ $labels.path }} are being quarantined as {{ $labels.reason }}"
            description: '{{ printf "%.0f" $value }} in the last 30 minutes.'
            runbook: deploy/runbooks/ProvenanceQuarantineSurge.md
        - alert: ProvenanceUnknownPolicy
          expr: sum by (namespace, job, path) (increase(provenance_quarantined_total{reason="unknown_policy"}[30m])) > 0
          for: 5m
          labels: {severity: ticket}
          annotations:
            summary: "Decisions on {{ $labels.path }} name a policy version that was never published"
            description: '{{ printf "%.0f" $value }} in the last 30 minutes. Publishing the version heals them.'
            runbook: deploy/runbooks/ProvenanceUnknownPolicy.md
        - alert: ProvenanceCoverageHole
          expr: |
            last_over_time(path_source:provenance_source_uncovered_seconds:max[1h]) > 0
            and last_over_time(path_source:provenance_source_behind_seconds:min[1h]) > path_source:provenance_source_quiet_seconds:limit
            unless on (namespace, job) (job:provenance_load_progress:increase10m and job:provenance_clock_delay_seconds:max > 600)
          for: 15m
          labels: {severity: ticket}
          annotations:
            summary: "The outcome source {{ $labels.source }} on {{ $labels.path }} has a hole in its coverage"
            description: "{{ $value | humanizeDuration }} of the open windows is not covered. Labels that span it get no value until the source vouches for it."
            runbook: deploy/runbooks/ProvenanceCoverageHole.md
        - alert: ProvenanceOutcomesNotJoining
          expr: |
            last_over_time(path_source:provenance_outcome_join:ratio1h[1w]) < path_source:provenance_outcome_join:objective
            and (
              path_source:provenance_outcome_join:ratio1h < path_source:provenance_outcome_join:objective
                and sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result!="joined"}[1h])) >= 5
              or path_source:provenance_outcome_join:ratio1d < path_source:provenance_outcome_join:objective
                and sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result!="joined"}[1d])) >= 3
              or path_source:provenance_outcome_join:ratio1w < path_source:provenance_outcome_join:objective
                and sum by (namespace, job, path, source) (increase(provenance_source_outcomes_total{result!="joined"}[1w])) >= 3
            )
          for: 15m
          labels: {severity: ticket}
          annotations:
            summary: "Outcomes from {{ $labels.source }} on {{ $labels.path }} are not joining their decisions"
            description: "{{ $value | humanizePercentage }} joined in the last hour that had any. The rest were orphaned or refused."
            runbook: deploy/runbooks/ProvenanceOutcomesNotJoining.md
        - alert: ProvenanceOutcomeFeedSilent
          expr: |
            path_source:provenance_source_quiet_seconds:min > path_source:provenance_source_quiet_seconds:limit
            unless path_source:provenance_source_uncovered_seconds:max == 0
            unless on (namespace, job) (job:provenance_load_progress:increase10m and job:provenance_clock_delay_seconds:max > 600)
          for: 30m
          labels: {severity: ticket}
          annotations:
            summary: "The outcome source {{ $labels.source }} on {{ $labels.path }} has gone quiet"
            description: "It has sent neither an outcome nor a heartbeat for longer than its limit."
            runbook: deploy/runbooks/ProvenanceOutcomeFeedSilent.md
        - alert: ProvenanceDecisionsStopped
          expr: |
            path:provenance_decisions:increase30m == 0
            and (
              path:provenance_decisions:increase30m offset 1w
              or path:provenance_decisions:increase30m offset 1d
              or avg_over_time(path:provenance_decisions:increase30m[6h])
            ) >= 20
            unless on (namespace, job) job:provenance_clock_delay_seconds:max > 600
          for: 5m
          labels: {severity: page}
          annotations:
            summary: "No decisions are arriving on {{ $labels.path }}"
            description: "None in 30 minutes, at a time when there usually are some."
            runbook: deploy/runbooks/ProvenanceDecisionsStopped.md
        - alert: ProvenanceClockStalled
          expr: |
            (
              job:provenance_clock_delay_seconds:max > 600
              unless delta(job:provenance_clock_delay_seconds:max[10m]) < -60
              unless job:provenance_load_progress:increase10m
            )
            or (group by (namespace, job) (provenance_partitions_owned) unless job:provenance_clock_delay_seconds:max)
          for: 5m
          labels: {severity: page}
          annotations:
            summary: "The sidecar's clock is not keeping up"
            description: "Until it does, no gap is detected and no label matures."
            runbook: deploy/runbooks/ProvenanceClockStalled.md
        - alert: ProvenanceSidecarAbsent
          expr: |
            (group by (namespace, job) (last_over_time(up{job="provenance-sidecar"}[1d])) unless on (namespace, job) up == 1)
            or absent_over_time(up{job="provenance-sidecar"}[1d])
          for: 5m
          labels: {severity: page}
          annotations:
            summary: "No sidecar worker is answering"
            description: "Traceability is not being watched. Records wait in Kafka for as long as their topics keep them."
            runbook: deploy/runbooks/ProvenanceSidecarAbsent.md
        - alert: ProvenanceRedisNearlyFull
          expr: job:provenance_redis_used:ratio > 0.8
          for: 15m
          labels: {severity: ticket}
          annotations: &redis
            summary: "The sidecar's Redis is nearly full"
            description: "{{ $value | humanizePercentage }} of maxmemory is used. When it is full, no label is written."
            runbook: deploy/runbooks/ProvenanceRedisNearlyFull.md
        - alert: ProvenanceRedisNearlyFull
          expr: job:provenance_redis_used:ratio > 0.95
          for: 5m
          labels: {severity: page}
          annotations: *redis
        - alert: ProvenanceKvrocksDiskNearlyFull
          expr: job:provenance_kvrocks_disk_used:ratio > 0.8
          for: 15m
          labels: {severity: ticket}
          annotations: &kvrocks
            summary: "The disk of the sidecar's Kvrocks is nearly full"
            description: "{{ $value | humanizePercentage }} of it is used. When it is full, no label is written."
            runbook: deploy/runbooks/ProvenanceKvrocksDiskNearlyFull.md
        - alert: ProvenanceKvrocksDiskNearlyFull
          expr: job:provenance_kvrocks_disk_used:ratio > 0.9
          for: 5m
          labels: {severity: page}
          annotations: *kvrocks
        - alert: ProvenanceLogNotTrimmed
          expr: max by (namespace, job) (max_over_time(provenance_log_trim_failing[5m])) == 1
          for: 30m
          labels: {severity: ticket}
          annotations:
            summary: "The sidecar cannot trim its internal log"
            description: "The log keeps a copy of every record, erased ones too, and grows until this is mended."
            runbook: deploy/runbooks/ProvenanceLogNotTrimmed.md
        - alert: ProvenanceSubgroupActionsDiverging
          expr: |
            group_action:provenance_action_gap:change
            and abs(group_action:provenance_action_gap:change) > 0.1
            and abs(group_action:provenance_action_gap:change)
              > ignoring (action) group_left () 4 * group:provenance_action_gap:standard_error
          for: 30m
          labels: {severity: ticket}
          annotations:
            summary: "On {{ $labels.path }}, {{ $labels.attribute }}={{ $labels.group }} now gets {{ $labels.action }} {{ if gt $value 0.0 }}more{{ else }}less{{ end }} often, relative to other groups"
            description: "Its gap to the others has moved by {{ $value | humanizePercentage }} since the week before."
            runbook: deploy/runbooks/ProvenanceSubgroupActionsDiverging.md
        - alert: ProvenanceTrainingOnHold
          expr: max by (namespace, job, path, target, by) (max_over_time(provenance_holds[10m])) > 0
          labels: {severity: ticket}
          annotations:
            summary: "The {{ $labels.by }} keeps labels of {{ $labels.path }}, target {{ $labels.target }}, out of training"
            description: "Models learn nothing from the periods on hold. `sidecar hold` lists them, with the reasons."
            runbook: deploy/runbooks/ProvenanceTrainingOnHold.md
        - alert: ProvenanceArchiveBehind
          expr: |
            max by (namespace, prefix) (
              time() - provenance_archive_clock_timestamp_seconds > 3600 * 1.5 or provenance_archive_failed == 1
            )
          for: 2h
          labels: {severity: ticket}
          annotations:
            summary: "The archive of {{ $labels.prefix }} has fallen behind"
            description: "Erased records stay past their deadline, the topics are not trimmed, and questions get slower."
            runbook: deploy/runbooks/ProvenanceArchiveBehind.md
        - alert: ProvenanceInputFilteredOut
          expr: |
            sum by (namespace, job, input, mapping, type) (increase(provenance_mapped_records_total{result="filtered"}[3d])) >= 1000
            and sum by (namespace, job, input, mapping, type) (increase(provenance_mapped_records_total{result="kept"}[3d])) == 0
          for: 6h
          labels: {severity: ticket}
          annotations:
            summary: "Filters leave out every {{ $labels.type }} of input {{ $labels.input }}"
            description: "Its [[records]] table {{ $labels.mapping }} has kept no message. Check its where."
            runbook: deploy/runbooks/ProvenanceInputFilteredOut.md
    - name: provenance-objectives
      rules:
        - record: path:provenance_traceability:objective
          expr: 0.99 * group by (namespace, job, path) (last_over_time(provenance_parts_total[1h]))
        - record: path_source:provenance_outcome_join:objective
          expr: 0.5 * group by (namespace, job, path, source) (path_source:provenance_outcome_join:ratio1w)
        - record: path_source:provenance_source_quiet_seconds:limit
          expr: |
            (
              1.1 * clamp_min(max_over_time(path_source:provenance_source_behind_seconds:peak[2d]), 0)
              or 30 * 3600 * group by (namespace, job, path, source) (last_over_time(provenance_source_silence[1h]))
            ) and on (namespace, job, path, source) last_over_time(provenance_source_silence[1h]) == 1
            or 3 * 86400 * group by (namespace, job, path, source) (provenance_source_heard_timestamp_seconds > 0)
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
        - record: job:provenance_load_progress:increase10m
          expr: |
            sum by (namespace, job) (increase(provenance_loaded_records_total[10m])) > 0
            or sum by (namespace, job) (increase(provenance_load_derivations_total[10m])) > 0
        - record: job:provenance_redis_used:ratio
          expr: max by (namespace, job) (provenance_redis_used_bytes / (provenance_redis_max_bytes > 0))
        - record: job:provenance_kvrocks_disk_used:ratio
          expr: max by (namespace, job) (provenance_kvrocks_disk_used_bytes / (provenance_kvrocks_disk_max_bytes > 0))
    - name: provenance-sources
      rules:
        - record: path_source:provenance_source_heard_timestamp_seconds:max
          expr: max by (namespace, job, path, source) (provenance_source_heard_timestamp_seconds)
        - record: path_source:provenance_source_quiet_seconds:min
          expr: |
            min by (namespace, job) (provenance_clock_timestamp_seconds)
            - on (namespace, job) group_right () path_source:provenance_source_heard_timestamp_seconds:max
        - record: path_source:provenance_source_uncovered_seconds:max
          expr: |
            max by (namespace, job, path, source) (
              provenance_source_uncovered_seconds and on (namespace, job, instance) provenance_clock_timestamp_seconds > 0
            )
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
        - record: path_source:provenance_source_complete_timestamp_seconds:max
          expr: |
            path_source:provenance_source_heard_timestamp_seconds:max and path_source:provenance_source_hole_seconds:max < 0.9
              unless path_source:provenance_source_hole_seconds:max == (path_source:provenance_source_uncovered_seconds:max > 0)
              unless path_source:provenance_source_heard_timestamp_seconds:max
                < last_over_time(path_source:provenance_source_complete_timestamp_seconds:max[1d])
            or last_over_time(path_source:provenance_source_complete_timestamp_seconds:max[1d])
              and path_source:provenance_source_hole_seconds:max
            or 0 * path_source:provenance_source_hole_seconds:max
        - record: path_source:provenance_source_behind_seconds:min
          expr: |
            min by (namespace, job) (provenance_clock_timestamp_seconds > 0)
            - on (namespace, job) group_right () path_source:provenance_source_complete_timestamp_seconds:max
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
    - name: provenance-subgroups
      rules:
        - record: group_action:provenance_actions:increase6h
          expr: sum by (namespace, job, path, attribute, group, action) (increase(provenance_actions_total[6h]))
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
        - record: group:provenance_action_gap:standard_error
          expr: |
            sqrt(sum without (period) (0.25 / group:provenance_actions:count + 0.25 / group:provenance_actions_of_others:count))
