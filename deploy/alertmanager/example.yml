# Pages go to PagerDuty and tickets to Slack. Merge the route and the inhibitions into your own Alertmanager.
route:
  receiver: tickets
  group_by: [alertname, namespace, path]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 1d
  routes:
    - matchers: ['severity="page"']
      receiver: pager
      repeat_interval: 4h

# One cause, one notification.
inhibit_rules:
  - source_matchers: ['alertname="ProvenanceTraceabilityDropped"']
    target_matchers: ['alertname=~"ProvenanceTraceabilityEroding|ProvenanceActionsPilingUp"']
    equal: [namespace, job, path, part]
  - source_matchers: ['alertname="ProvenanceCoverageHole"']
    target_matchers: ['alertname="ProvenanceOutcomeFeedSilent"']
    equal: [namespace, job, path, source]
  - source_matchers: ['alertname="ProvenanceCoverageHole"']
    target_matchers: ['alertname="ProvenanceQuarantineSurge"', 'reason="feed_outage"']
    equal: [namespace, job, path]
  - source_matchers: ['alertname="ProvenanceSidecarAbsent"']
    target_matchers: ['alertname=~"ProvenanceDecisionsStopped|ProvenanceClockStalled"']
    equal: [namespace, job]
  - source_matchers: ['alertname=~"ProvenanceRedisNearlyFull|ProvenanceKvrocksDiskNearlyFull"', 'severity="page"']
    target_matchers: ['severity="ticket"']
    equal: [alertname, namespace, job]

receivers:
  - name: pager
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/secrets/pagerduty-key
        description: "{{ range .Alerts }}{{ .Annotations.summary }}. {{ end }}"
  - name: tickets
    slack_configs:
      - api_url_file: /etc/alertmanager/secrets/slack-url
        channel: "#ml-platform"
        send_resolved: true
        text: "{{ range .Alerts }}{{ .Annotations.summary }}. {{ .Annotations.description }} See {{ .Annotations.runbook }}\n{{ end }}"
