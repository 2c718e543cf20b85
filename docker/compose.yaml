# The lymphoma example as a federation on one machine. Start it with `make up`, which sets the variables used here.
name: coxveil

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  logging: {driver: local}

x-party: &party
  <<: *confined
  user: ${STACK_USER:?use make up}
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  # Docker may hand containers the machine's proxy, which cannot reach into the stack.
  environment: {COXVEIL_BROKER: "broker:5671", no_proxy: broker}
  networks: [federation]
  depends_on: [broker]

services:
  broker:
    <<: *confined
    image: ${RABBITMQ_IMAGE:-rabbitmq:4.2}
    user: ${STACK_USER}
    hostname: broker
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      RABBITMQ_CONFIG_FILE: /etc/coxveil/broker/rabbitmq.conf
      RABBITMQ_ENABLED_PLUGINS_FILE: /etc/coxveil/broker/enabled_plugins
    tmpfs: [/tmp, "/var/log/rabbitmq:mode=1777"]
    volumes:
      - ../.stack/coordinator/broker:/etc/coxveil/broker:ro
      - broker:/var/lib/rabbitmq
    networks: [federation, published]
    ports: ["127.0.0.1:${BROKER_PORT}:5671"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5671"]
      interval: 5s
      start_period: 5m

  # BEGIN SITES. With DATA, docker/stack puts one such service here for each of your files.
  abc:
    <<: *party
    image: ${IMAGE_PREFIX}site:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/abc:/etc/coxveil/home:ro
      - ../.stack/homes/abc/state:/var/lib/coxveil
      - ../src/coxveil/example/sites/abc.csv:/data/abc.csv:ro

  gcb:
    <<: *party
    image: ${IMAGE_PREFIX}site:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/gcb:/etc/coxveil/home:ro
      - ../.stack/homes/gcb/state:/var/lib/coxveil
      - ../src/coxveil/example/sites/gcb.csv:/data/gcb.csv:ro

  type-iii:
    <<: *party
    image: ${IMAGE_PREFIX}site:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/type-iii:/etc/coxveil/home:ro
      - ../.stack/homes/type-iii/state:/var/lib/coxveil
      - ../src/coxveil/example/sites/type-iii.csv:/data/type-iii.csv:ro
  # END SITES

  keyholder-1:
    <<: *party
    image: ${IMAGE_PREFIX}keyholder:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/keyholder-1:/etc/coxveil/home:ro
      - ../.stack/homes/keyholder-1/state:/var/lib/coxveil

  keyholder-2:
    <<: *party
    image: ${IMAGE_PREFIX}keyholder:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/keyholder-2:/etc/coxveil/home:ro
      - ../.stack/homes/keyholder-2/state:/var/lib/coxveil

  keyholder-3:
    <<: *party
    image: ${IMAGE_PREFIX}keyholder:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/keyholder-3:/etc/coxveil/home:ro
      - ../.stack/homes/keyholder-3/state:/var/lib/coxveil

  aggregator:
    <<: *party
    image: ${IMAGE_PREFIX}aggregator:${IMAGE_TAG}
    volumes:
      - ../.stack/homes/aggregator:/etc/coxveil/home:ro
      - ../.stack/homes/aggregator/state:/var/lib/coxveil

  analyst:
    <<: *party
    image: ${IMAGE_PREFIX}cli:${IMAGE_TAG}
    profiles: [analyst]
    restart: "no"
    working_dir: /work
    volumes:
      - ../.stack/homes/analyst:/etc/coxveil/home:ro
      - ../.stack/homes/analyst/state:/etc/coxveil/home/state
      - ../.stack/work:/work

  # One site's console, without its data. `make console` runs it.
  console:
    <<: *party
    image: ${IMAGE_PREFIX}site:${IMAGE_TAG}
    profiles: [console]
    restart: "no"
    command:
      - console
      - --container
      - --listen=0.0.0.0:8470
      - --url=http://127.0.0.1:${CONSOLE_PORT:-8470}
      - --site=${CONSOLE_SITE:-abc}:9464
      - --officer=${OFFICER:-officer}
    volumes:
      - ../.stack/homes/${CONSOLE_SITE:-abc}:/etc/coxveil/home:ro
      - ../.stack/homes/${CONSOLE_SITE:-abc}/state:/var/lib/coxveil
    networks: [federation, published]
    ports: ["127.0.0.1:${CONSOLE_PORT:-8470}:8470"]
    healthcheck: {disable: true}

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../charts/common/monitoring/rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus
    networks: [federation, published]
    ports: ["127.0.0.1:${PROMETHEUS_PORT}:9090"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 5m

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    profiles: [grafana]
    restart: unless-stopped
    environment:
      # Anyone on this machine may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/coxveil/dashboards/privacy.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/coxveil.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/coxveil.yaml:ro
      - ../charts/common/monitoring/dashboards:/etc/coxveil/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [published]
    ports: ["127.0.0.1:${GRAFANA_PORT}:3000"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 5m

networks:
  # The parties have no route out of the stack.
  federation: {internal: true}
  published: {}

volumes:
  broker: {}
  prometheus: {}
  grafana: {}
