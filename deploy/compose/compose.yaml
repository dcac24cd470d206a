# Both services on one machine, for trials. Start it with `make up`.
# One operator holds both servers' secrets here, so clients have no privacy against that person.

x-build: &build
  context: ../..
  dockerfile: deploy/Dockerfile
  args:
    BUILDER_IMAGE: ${BUILDER_IMAGE:-rust:1.95-trixie}
    RUNTIME_IMAGE: ${RUNTIME_IMAGE:-scratch}
    PROFILE: ${BUILD_PROFILE:-release}

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-health: &health
  interval: 3s
  timeout: 5s
  retries: 5
  start_period: 60s

x-one-shot: &one-shot
  <<: *confined
  image: ${HELI_CLI_IMAGE:-heli-cli}
  # PostgreSQL reads a key that is not its own only if root owns it. The others read as this group.
  user: "0:65532"
  restart: "no"

x-settings: &settings
  HELI_TLS_CERT: /secrets/tls.crt
  HELI_TLS_KEY: /secrets/tls.key
  HELI_PLAINTEXT: metrics
  HELI_DATABASE_URL_FILE: /secrets/database-url
  PGSSLROOTCERT: /secrets/roots.crt
  HELI_SECRET_KEY_FILE: /secrets/secret-key
  HELI_OPERATOR_TOKEN_FILE: /secrets/operator-token
  # Every client arrives from one address.
  HELI_MAX_CALLS_PER_SECOND: "1000000"

x-postgres: &postgres
  <<: *confined
  image: ${POSTGRES_IMAGE:-postgres:17}
  user: postgres
  group_add: ["65532"]
  command: >-
    postgres -c ssl=on -c ssl_cert_file=/secrets/tls.crt -c ssl_key_file=/secrets/tls.key
    -c max_connections=300
  environment:
    # From version 18 on, the image would look elsewhere.
    PGDATA: /var/lib/postgresql/data
    POSTGRES_USER: heli
    POSTGRES_PASSWORD_FILE: /secrets/password
  tmpfs: ["/var/run/postgresql:uid=999,gid=999", /tmp]
  shm_size: 256m
  # Over TCP, because the image's set-up answers on the socket before the database is there.
  healthcheck: { <<: *health, test: [CMD, pg_isready, --host=127.0.0.1, --username=heli] }
  depends_on:
    secrets: { condition: service_completed_successfully }

services:
  secrets:
    <<: *one-shot
    build: { <<: *build, target: cli }
    command: bootstrap secrets /secrets
    network_mode: none
    volumes:
      - aggregator-secrets:/secrets/aggregator
      - aggregator-db-secrets:/secrets/aggregator-db
      - decryptor-secrets:/secrets/decryptor
      - decryptor-db-secrets:/secrets/decryptor-db
      - proxy-secrets:/secrets/proxy
      - operator-secrets:/secrets/operator
      - grafana-secrets:/secrets/grafana

  aggregator-db:
    <<: *postgres
    networks: [aggregator-db]
    volumes: ["aggregator-db-secrets:/secrets:ro", "aggregator-data:/var/lib/postgresql/data"]

  decryptor-db:
    <<: *postgres
    networks: [decryptor-db]
    volumes: ["decryptor-db-secrets:/secrets:ro", "decryptor-data:/var/lib/postgresql/data"]

  aggregator:
    <<: *confined
    image: ${HELI_AGGREGATOR_IMAGE:-heli-aggregator}
    build: { <<: *build, target: aggregator }
    environment:
      <<: *settings
      HELI_ADMIN_LISTEN: 0.0.0.0:7401
      HELI_METRICS_LISTEN: 0.0.0.0:7402
      HELI_TLS_CLIENT_CERT: /secrets/tls.crt
      HELI_TLS_CLIENT_KEY: /secrets/tls.key
      # Long enough for the proxy's checks to notice.
      HELI_SHUTDOWN_DELAY: 3s
    networks: [default, aggregator-db]
    volumes: ["aggregator-secrets:/secrets:ro", "aggregator-mark:/var/lib/heli"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, heli-aggregator, probe, "https://localhost:7400", --roots=/secrets/roots.crt]
    depends_on:
      aggregator-db: { condition: service_healthy }

  decryptor:
    <<: *confined
    image: ${HELI_DECRYPTOR_IMAGE:-heli-decryptor}
    build: { <<: *build, target: decryptor }
    environment:
      <<: *settings
      HELI_ADMIN_LISTEN: 0.0.0.0:7501
      HELI_METRICS_LISTEN: 0.0.0.0:7502
      HELI_TLS_CLIENT_ROOTS: /secrets/roots.crt
    networks: [default, decryptor-db]
    volumes: ["decryptor-secrets:/secrets:ro", "decryptor-mark:/var/lib/heli"]
    ports:
      - 127.0.0.1:${DECRYPTOR_PORT:-7500}:7500
      - 127.0.0.1:${DECRYPTOR_ADMIN_PORT:-7501}:7501
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, heli-decryptor, probe, "https://localhost:7500", --roots=/secrets/roots.crt]
    depends_on:
      decryptor-db: { condition: service_healthy }

  proxy:
    <<: *confined
    image: ${PROXY_IMAGE:-haproxy:3.0}
    group_add: ["65532"]
    volumes: ["proxy-secrets:/secrets:ro", "./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports:
      - 127.0.0.1:${AGGREGATOR_PORT:-7400}:7400
      - 127.0.0.1:${AGGREGATOR_ADMIN_PORT:-7401}:7401
    healthcheck:
      <<: *health
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/7402 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -q ' 200 ' <&3
    depends_on:
      aggregator: { condition: service_healthy }

  bootstrap:
    <<: *one-shot
    command: >-
      bootstrap population /operator --task /app-health.toml --reader-sql /grafana/reader.sql
      --aggregator-ports ${AGGREGATOR_PORT:-7400} ${AGGREGATOR_ADMIN_PORT:-7401}
      --decryptor-ports ${DECRYPTOR_PORT:-7500} ${DECRYPTOR_ADMIN_PORT:-7501}
    volumes:
      - operator-secrets:/operator
      - grafana-secrets:/grafana
      - ../../examples/app-health.toml:/app-health.toml:ro
    depends_on:
      proxy: { condition: service_healthy }
      decryptor: { condition: service_healthy }

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    volumes:
      - prometheus-data:/prometheus
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck: { <<: *health, test: [CMD, promtool, check, ready] }

  # Makes the database user with which Grafana reads the population's results.
  grafana-user:
    <<: *confined
    profiles: [grafana]
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    group_add: ["65532"]
    restart: "no"
    entrypoint: [sh, -c, 'PGPASSWORD=$$(cat /secrets/password) psql --file=/user.sql']
    environment:
      PGHOST: aggregator-db
      PGUSER: heli
      PGSSLMODE: verify-full
      PGSSLROOTCERT: /grafana/roots.crt
    networks: [aggregator-db]
    volumes: ["aggregator-db-secrets:/secrets:ro", "grafana-secrets:/grafana:ro", "./grafana/user.sql:/user.sql:ro"]
    depends_on:
      bootstrap: { condition: service_completed_successfully }

  grafana:
    <<: *confined
    profiles: [grafana]
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    # Anyone on this machine may look, and there is no account whose password could be guessed.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/heli.json
    group_add: ["65532"]
    networks: [default, aggregator-db]
    tmpfs: [/tmp]
    depends_on:
      grafana-user: { condition: service_completed_successfully }
    volumes:
      - grafana-data:/var/lib/grafana
      - grafana-secrets:/secrets:ro
      - ./grafana/results.json:/etc/grafana/dashboards/results.json:ro
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/heli.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/heli.yaml:ro
      - ../helm/files/dashboard.json:/etc/grafana/dashboards/heli.json:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck: { <<: *health, test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"] }

networks:
  aggregator-db: { internal: true }
  decryptor-db: { internal: true }

volumes:
  aggregator-data:
  aggregator-db-secrets:
  aggregator-mark:
  aggregator-secrets:
  decryptor-data:
  decryptor-db-secrets:
  decryptor-mark:
  decryptor-secrets:
  grafana-data:
  grafana-secrets:
  operator-secrets:
  prometheus-data:
  proxy-secrets:
