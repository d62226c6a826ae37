# The secrets come from .env and have no defaults; docs/deployment.md says how to make them.
# It needs Docker Engine 25 or later, for the health checks' `start_interval`.
# Each part is passed only its own settings from .env, which also holds the others' secrets. An empty one has its default.
name: hexrig

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-every-part: &every-part
  HEXRIG_LOG_FORMAT: ${HEXRIG_LOG_FORMAT:-json}
  HEXRIG_LOG_LEVEL: ${HEXRIG_LOG_LEVEL:-info}

x-broker: &broker
  HEXRIG_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-state: &state
  <<: [*every-part, *broker]
  HEXRIG_HOME: /data
  HEXRIG_DATABASE_URL: postgresql://hexrig@postgres:5432/hexrig
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  HEXRIG_PUBLIC_URL: ${HEXRIG_PUBLIC_URL:-}
  HEXRIG_KEEP_ARTIFACTS_DAYS: ${HEXRIG_KEEP_ARTIFACTS_DAYS:-}
  HEXRIG_MIN_FREE_MB: ${HEXRIG_MIN_FREE_MB:-}
  HEXRIG_S3_URL: ${HEXRIG_S3_URL:-}
  HEXRIG_S3_ENDPOINT: ${HEXRIG_S3_ENDPOINT:-}
  HEXRIG_S3_REGION: ${HEXRIG_S3_REGION:-}
  HEXRIG_S3_ACCESS_KEY: ${HEXRIG_S3_ACCESS_KEY:-}
  HEXRIG_S3_SECRET_KEY: ${HEXRIG_S3_SECRET_KEY:-}
  HEXRIG_S3_DIRECT: ${HEXRIG_S3_DIRECT:-}
  HEXRIG_DEFAULT_BUILD: ${HEXRIG_DEFAULT_BUILD:-}
  HEXRIG_LEASE_PERIOD_S: ${HEXRIG_LEASE_PERIOD_S:-}
  HEXRIG_UNSERVED_TIMEOUT_S: ${HEXRIG_UNSERVED_TIMEOUT_S:-}
  HEXRIG_QUEUE_TIMEOUT_S: ${HEXRIG_QUEUE_TIMEOUT_S:-}
  HEXRIG_STEP_TIMEOUT_S: ${HEXRIG_STEP_TIMEOUT_S:-}
  HEXRIG_STEP_MEMORY_MB: ${HEXRIG_STEP_MEMORY_MB:-}

x-service: &service
  <<: *hardened
  build: {context: ., target: service}
  volumes: ["data:/data"]
  networks: [data, work]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-checked: &checked
  interval: 30s
  timeout: 20s
  start_period: 2m
  start_interval: 2s

# A part that serves nothing touches this file after each of its rounds.
x-alive: &alive
  <<: *checked
  test: [CMD-SHELL, 'test -n "$$(find "$$HEXRIG_ALIVE_FILE" -mmin -1)"']

services:
  postgres:
    <<: *hardened
    image: postgres:15-bookworm
    user: postgres
    environment:
      POSTGRES_USER: hexrig
      POSTGRES_DB: hexrig
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256mb
    networks: [data]
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, -h, postgres, -U, hexrig]

  # It holds only wake-up calls, so nothing of it is kept.
  redis:
    <<: *hardened
    image: redis:7-bookworm
    user: redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    networks: [work]
    healthcheck:
      <<: *checked
      test: [CMD, redis-cli, -e, -h, redis, ping]

  migrate:
    <<: *service
    command: [data, migrate]
    restart: "no"
    environment: *state
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *service
    command: [serve, --host, 0.0.0.0, --port, "8650"]
    environment:
      <<: *state
      HEXRIG_URL: http://api:8650
      HEXRIG_TOKEN: ${HEXRIG_TOKEN:?set it in .env}
      HEXRIG_WORKER_TOKEN: ${HEXRIG_WORKER_TOKEN:?set it in .env}
      HEXRIG_PUBLIC_READING: ${HEXRIG_PUBLIC_READING:-}
      HEXRIG_REQUESTS_PER_S: ${HEXRIG_REQUESTS_PER_S:-}
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
      # A bug report with a model in it is put together here.
      TMPDIR: /scratch
    volumes: ["data:/data", /scratch]
    ports: ["${HEXRIG_PUBLISH:-127.0.0.1:8650}:8650"]
    healthcheck:
      <<: *checked
      test: [CMD, hexrig, ready]

  scheduler:
    <<: *service
    command: [scheduler]
    environment:
      <<: *state
      HEXRIG_ALIVE_FILE: /tmp/alive
    healthcheck: *alive

  worker:
    <<: *hardened
    build: {context: ., target: worker}
    command: [worker]
    environment:
      <<: [*every-part, *broker]
      HEXRIG_URL: http://api:8650
      HEXRIG_TOKEN: ${HEXRIG_WORKER_TOKEN:?set it in .env}
      HEXRIG_SLOTS: ${HEXRIG_SLOTS:-}
      HEXRIG_WORKER_MEMORY_MB: ${HEXRIG_WORKER_MEMORY_MB:-}
      HEXRIG_SANDBOX: ${HEXRIG_SANDBOX:-}
      HEXRIG_READABLE: ${HEXRIG_READABLE:-}
      HEXRIG_BATCH_PROCESSES: ${HEXRIG_BATCH_PROCESSES:-}
      HEXRIG_BATCH_OUTPUT_MB: ${HEXRIG_BATCH_OUTPUT_MB:-}
      HEXRIG_ALIVE_FILE: /tmp/alive
      XDG_CACHE_HOME: /cache
      TMPDIR: /scratch
    volumes: ["cache:/cache", /scratch]
    networks: [work]
    stop_grace_period: 30s
    depends_on:
      api: {condition: service_healthy}
    healthcheck: *alive

  # Anyone who reaches it controls the phones, so only the agent does.
  adb:
    <<: *hardened
    profiles: [agent]
    build: {context: ., target: agent}
    entrypoint: [adb]
    command: [-a, nodaemon, server]
    volumes: ["/dev/bus/usb:/dev/bus/usb", "adb-key:/home/hexrig/.android"]
    device_cgroup_rules: ["c 189:* rw"]
    group_add: ["${USB_GROUP_ID:-46}"]
    networks: [phones]
    healthcheck:
      <<: *checked
      test: [CMD, adb, -H, adb, devices]

  agent:
    <<: *hardened
    profiles: [agent]
    build: {context: ., target: agent}
    command: [agent, --adb-host, adb, --name, "${HEXRIG_AGENT_NAME:-compose}"]
    environment:
      <<: *every-part
      HEXRIG_URL: http://api:8650
      HEXRIG_TOKEN: ${HEXRIG_AGENT_TOKEN:-}
      HEXRIG_HOME: /data
      HEXRIG_CACHE: /data/cache
      HEXRIG_ADB_PATIENCE_S: ${HEXRIG_ADB_PATIENCE_S:-}
      HEXRIG_PHONE_MAX_TEMPERATURE_C: ${HEXRIG_PHONE_MAX_TEMPERATURE_C:-}
      HEXRIG_PHONE_MIN_BATTERY_PERCENT: ${HEXRIG_PHONE_MIN_BATTERY_PERCENT:-}
      HEXRIG_PHONE_MIN_FREE_MB: ${HEXRIG_PHONE_MIN_FREE_MB:-}
      HEXRIG_PHONE_RESET_COMMAND: ${HEXRIG_PHONE_RESET_COMMAND:-}
      HEXRIG_ALIVE_FILE: /tmp/alive
    volumes: ["agent:/data"]
    networks: [work, phones]
    # The agent finishes its running cells, and a run may take 10 minutes.
    stop_grace_period: 12m
    depends_on:
      adb: {condition: service_healthy}
      api: {condition: service_healthy}
    healthcheck: *alive

networks:
  data: {internal: true}
  work:
  phones:

volumes:
  database:
  data:
  cache:
  agent:
  adb-key:
