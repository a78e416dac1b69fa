# severity: page wakes someone; ticket waits for working hours.
groups:
  - name: provenance-alerts
    rules:
      # Fast burn. The hour says that it matters and the count that it is no fluke of low traffic. The last five
      # minutes that had any traffic say that it is still going on, so a lull neither resolves nor repeats the page.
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

      # Slow burn.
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

      # An action is not missing until action_wait has passed, which may be hours. This warns before then.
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

      # Missing parts and unknown policies have alerts of their own. The gap feed_outage stays in, since a hole that
      # lies before the open windows raises no other alert.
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

      # Uncovered time is normal between the heartbeats of a feed that vouches with `since`. It is a hole once the
      # source is overdue to close it, whether it is still quiet or has come back. A ticket, since no label gets a
      # wrong value meanwhile. The last hour's values are used so that a restart of the workers resolves nothing.
      # A long load brings its decisions before its vouch, so nothing is judged while one holds the clock.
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

      # Each source is judged alone, over an hour if it is busy and up to a week if it is not. The last hour that had
      # any outcomes says that it is still going on, so a lull neither resolves nor repeats the alert.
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

      # A source with nothing uncovered is within its max_pause, whatever its rhythm.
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

      # With no decisions there are no gaps, so nothing else would notice. Traffic is expected if this half hour
      # had some last week; without that much history, yesterday; without that, on average in the last six hours.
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

      # A clock that is behind but gaining, as in a backfill, needs nobody, and neither does one that a load holds.
      # Workers with no clock own no partition.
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

      # It pages earlier than Redis's, because a compaction needs room too.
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

      # A worker that restarts reports 0 until Kafka has refused it again, so the last five minutes count.
      - alert: ProvenanceLogNotTrimmed
        expr: max by (namespace, job) (max_over_time(provenance_log_trim_failing[5m])) == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "The sidecar cannot trim its internal log"
          description: "The log keeps a copy of every record, erased ones too, and grows until this is mended."
          runbook: deploy/runbooks/ProvenanceLogNotTrimmed.md

      # Ten points, and four standard errors, so that a small group does not fire by chance.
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

      # One worker reports the holds. The last ten minutes count, so that its restart does not resolve the alert.
      - alert: ProvenanceTrainingOnHold
        expr: max by (namespace, job, path, target, by) (max_over_time(provenance_holds[10m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The {{ $labels.by }} keeps labels of {{ $labels.path }}, target {{ $labels.target }}, out of training"
          description: "Models learn nothing from the periods on hold. `sidecar hold` lists them, with the reasons."
          runbook: deploy/runbooks/ProvenanceTrainingOnHold.md

      # `sidecar archive --push` gives both series. The second also tells of an archive that has never had a good run.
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

      # A filter that matches nothing looks like a source with nothing to report. A table that ever keeps a record
      # in three days is taken to be one for rare events.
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
