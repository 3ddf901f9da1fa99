# The whole loop on simulated traffic, for trying out on one machine. Kafka has no authentication here.
#
#   docker compose -f deploy/compose/compose.yaml up --build --detach
#   docker compose -f deploy/compose/compose.yaml logs console    # its address, with the token

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-hullwatch: &hullwatch
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  environment:
    HULLWATCH_BROKERS: kafka:19092

services:
  kafka:
    <<: *confined
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_RETENTION_HOURS: "24"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  hullwatch:
    <<: *hullwatch
    command: [run, zeek]
    volumes: ["state:/var/lib/hullwatch"]
    ports: ["127.0.0.1:9477:9477"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9477/healthz')"]
      interval: 10s
      start_period: 60s
    depends_on:
      kafka: {condition: service_healthy}

  console:
    <<: *hullwatch
    command: [console, zeek, --listen, "0.0.0.0:9478"]
    volumes: ["state:/var/lib/hullwatch"]
    ports: ["127.0.0.1:9478:9478"]
    depends_on:
      hullwatch: {condition: service_healthy}

  # Calm traffic first, for the baseline, and then traffic with attacks in it.
  producer:
    <<: *hullwatch
    entrypoint: [sh, -c]
    command:
      - >-
        { hullwatch simulate --count 4000; hullwatch simulate --seed 1 --attack scan --attack brute_force; }
        | hullwatch replay zeek - --rate 40
    depends_on:
      hullwatch: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ./targets.yml:/etc/prometheus/targets.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      # Anyone on this machine may look, and nobody can log in, so the default password opens nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hullwatch.json
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

volumes:
  kafka:
  prometheus:
  state:
