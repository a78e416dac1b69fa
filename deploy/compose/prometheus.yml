global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/rules/*.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: provenance-sidecar  # ProvenanceSidecarAbsent looks for this name.
    static_configs: [{targets: ["sidecar:9464"]}]
  - job_name: pushgateway
    honor_labels: true  # The gate names its own job.
    static_configs: [{targets: ["pushgateway:9091"]}]
