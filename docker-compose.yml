# A trial stack on one machine: docker compose up --build, then http://127.0.0.1:3000.
# Nothing here has a password, so every port is published on loopback only. See docs/how-to/deployment.md.
name: provenance

x-sidecar: &sidecar
  build: {context: ., dockerfile: deploy/Dockerfile}
  volumes: ["./deploy/compose/sidecar.toml:/etc/sidecar/sidecar.toml:ro", "archive:/archive"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-check: &check {interval: 5s, timeout: 5s, retries: 12, start_period: 30s}

services:
  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "3"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "3"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *check
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]

  # If its volume is lost, the sidecar restores the state from Kafka.
  kvrocks:
    image: apache/kvrocks:2.14.0
    entrypoint: [kvrocks]
    command: [--config, /etc/kvrocks/kvrocks.conf, --dir, /var/lib/kvrocks, --bind, 0.0.0.0, --port, "6666"]
    volumes:
      - ./deploy/kvrocks/kvrocks.conf:/etc/kvrocks/kvrocks.conf:ro
      - kvrocks:/var/lib/kvrocks
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -u, "redis://127.0.0.1:6666", ping]

  sidecar:
    <<: *sidecar
    command: [run, --config, /etc/sidecar/sidecar.toml]
    environment:
      SIDECAR_KAFKA__BOOTSTRAP: kafka:19092
      SIDECAR_REDIS__URL: redis://kvrocks:6666/0
      SIDECAR_ARCHIVE__LOCATION: /archive/{prefix}
      SIDECAR_HTTP__LISTEN: 0.0.0.0:9464
      SIDECAR_HTTP__ALLOW_ANONYMOUS: "true"
    ports: ["127.0.0.1:9464:9464"]
    depends_on:
      kafka: {condition: service_healthy}
      kvrocks: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz', timeout=3)"]

  # The simulated support desk, as live traffic.
  desk:
    <<: *sidecar
    command: [demo, --live, --config, /etc/sidecar/sidecar.toml]
    environment:
      SIDECAR_KAFKA__BOOTSTRAP: kafka:19092
    depends_on:
      sidecar: {condition: service_healthy}

  # The release gate, every two minutes. What it blocks leaves the training topic.
  gate:
    <<: *sidecar
    init: true
    entrypoint: [sh, -c]
    command:
      - >-
        while true; do
        sidecar gate --config /etc/sidecar/sidecar.toml --latest 1h --enforce --push http://pushgateway:9091;
        sleep 120; done
    environment:
      SIDECAR_KAFKA__BOOTSTRAP: kafka:19092
      SIDECAR_ARCHIVE__LOCATION: /archive/{prefix}
    # It copies what is not yet archived to /tmp, so that is on disk.
    tmpfs: []
    volumes: ["./deploy/compose/sidecar.toml:/etc/sidecar/sidecar.toml:ro", "archive:/archive", /tmp]
    depends_on:
      sidecar: {condition: service_healthy}
      pushgateway: {condition: service_healthy}

  # Moves the ledger to the volume `archive` every ten minutes. Kafka keeps a record for another week.
  archive:
    <<: *sidecar
    init: true
    entrypoint: [sh, -c]
    command:
      - >-
        while true; do
        sidecar archive --config /etc/sidecar/sidecar.toml --push http://pushgateway:9091;
        sleep 600; done
    environment:
      SIDECAR_KAFKA__BOOTSTRAP: kafka:19092
      SIDECAR_ARCHIVE__LOCATION: /archive/{prefix}
      SIDECAR_ARCHIVE__TRIM_AFTER: 7d
    depends_on:
      sidecar: {condition: service_healthy}
      pushgateway: {condition: service_healthy}

  pushgateway:
    image: prom/pushgateway:v1.11.1
    command: ["--web.listen-address=0.0.0.0:9091", "--persistence.file="]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9091/-/ready"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/provenance.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  archive:
  kafka:
  kvrocks:
  prometheus:
  alertmanager:
