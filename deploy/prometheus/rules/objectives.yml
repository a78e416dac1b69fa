# What differs from site to site. To give one path or source its own value, put it first:
#   0.999 * group by (namespace, job, path) (last_over_time(provenance_parts_total{path="loans"}[1h]))
#   or 0.99 * group by (namespace, job, path) (last_over_time(provenance_parts_total[1h]))
groups:
  - name: provenance-objectives
    rules:
      # The share of each required part that should link in time. It outlives the workers by an hour, so
      # that their restart does not resolve an alert.
      - record: path:provenance_traceability:objective
        expr: 0.99 * group by (namespace, job, path) (last_over_time(provenance_parts_total[1h]))

      # The share of a source's outcomes below which it counts as no longer joining.
      - record: path_source:provenance_outcome_join:objective
        expr: 0.5 * group by (namespace, job, path, source) (path_source:provenance_outcome_join:ratio1w)

      # How long to wait for an outcome source. One whose silence is read as a value is held to its own rhythm: a
      # tenth more than it has needed in the last two days, or 30 hours while that is unknown. So a feed that vouches
      # once a day is healthy, and one that beats every minute is soon missed. Any other source gets three days, once
      # it has been heard at all.
      - record: path_source:provenance_source_quiet_seconds:limit
        expr: |
          (
            1.1 * clamp_min(max_over_time(path_source:provenance_source_behind_seconds:peak[2d]), 0)
            or 30 * 3600 * group by (namespace, job, path, source) (last_over_time(provenance_source_silence[1h]))
          ) and on (namespace, job, path, source) last_over_time(provenance_source_silence[1h]) == 1
          or 3 * 86400 * group by (namespace, job, path, source) (provenance_source_heard_timestamp_seconds > 0)
