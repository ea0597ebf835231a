# cp .env.example .env, fill it in, and then:
#   docker compose up -d --scale worker=2      PDF Craft: job API on port 8000, Flower on 5555
#   docker compose --profile sandbox up -d     a free rehearsal with no key: ports 8001 and 5556

x-redis-url: &redis-url
  DOCFERRY_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis:6379/0

# Add named accounts or an s3:// store here.
x-live-settings: &live-settings
  <<: *redis-url
  DOCFERRY_STORE: /data/store
  DOCFERRY_SLOTS: ${DOCFERRY_SLOTS:-}
  DOCFERRY_WEBHOOK_SECRET: ${DOCFERRY_WEBHOOK_SECRET:-}
  DOCFERRY_OLD_WEBHOOK_SECRET: ${DOCFERRY_OLD_WEBHOOK_SECRET:-}
  PDFCRAFT_BASE_URL: ${PDFCRAFT_BASE_URL:-}

# The key and the URL are fixed, and the prefix, volume and network are the rehearsal's own.
x-sandbox-settings: &sandbox-settings
  <<: *redis-url
  DOCFERRY_PREFIX: sandbox
  DOCFERRY_STORE: /data/store
  DOCFERRY_WEBHOOK_SECRET: ${DOCFERRY_WEBHOOK_SECRET:-}
  DOCFERRY_OLD_WEBHOOK_SECRET: ${DOCFERRY_OLD_WEBHOOK_SECRET:-}
  PDFCRAFT_BASE_URL: http://sandbox:8765/v1/pcc-api

x-docferry: &docferry
  build: {context: ., dockerfile: ops/Dockerfile, target: docferry}
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: {condition: service_healthy}

x-live: &live
  <<: *docferry
  # .env makes this the default profile. `--profile sandbox` takes its place.
  profiles: [live]
  networks: [live]
  volumes: ["data:/data"]

x-sandbox: &sandbox
  <<: *docferry
  profiles: [sandbox]
  networks: [sandbox]
  volumes: ["sandbox-data:/data"]

x-pace: &pace
  interval: 30s
  timeout: 30s
  start_period: 60s

x-worker: &worker
  command: [docferry, worker]
  healthcheck:
    <<: *pace
    test: [CMD, docferry, doctor, --local]

x-api: &api
  command: [docferry, serve, --host, 0.0.0.0, --port, "8000"]
  healthcheck:
    <<: *pace
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

x-flower: &flower
  command: [docferry, flower, --host, 0.0.0.0, --port, "5555"]
  healthcheck:
    <<: *pace
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:5555'); c.request('GET', '/healthcheck'); exit(c.getresponse().status != 200)"]

services:
  redis:
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf, --requirepass, "${REDIS_PASSWORD:?Set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    networks: [live, sandbox]
    volumes: ["redis:/data", "./ops/redis.conf:/etc/redis.conf:ro"]
    healthcheck:
      <<: *pace
      interval: 5s
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  worker:
    <<: [*live, *worker]
    environment:
      <<: *live-settings
      PDFCRAFT_API_KEY: ${PDFCRAFT_API_KEY:-}

  api:
    <<: [*live, *api]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8000:8000"]
    environment:
      <<: *live-settings
      DOCFERRY_API_TOKEN: ${DOCFERRY_API_TOKEN:?Set it in .env}
      DOCFERRY_OLD_API_TOKEN: ${DOCFERRY_OLD_API_TOKEN:-}

  flower:
    <<: [*live, *flower]
    ports: ["${PUBLISH_ON:-127.0.0.1}:5555:5555"]
    environment:
      <<: *live-settings
      DOCFERRY_FLOWER_PASSWORD: ${DOCFERRY_FLOWER_PASSWORD:?Set it in .env}

  # Its control API takes no key, so it publishes no port.
  sandbox:
    <<: *sandbox
    build: {context: ., dockerfile: ops/Dockerfile, target: sandbox}
    command: [docferry, sandbox, --host, 0.0.0.0, --port, "8765", --data, /data/service]
    depends_on: {}
    healthcheck:
      <<: *pace
      interval: 5s
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8765))"]

  sandbox-worker:
    <<: [*sandbox, *worker]
    depends_on:
      redis: {condition: service_healthy}
      sandbox: {condition: service_healthy}
    environment:
      <<: *sandbox-settings
      PDFCRAFT_API_KEY: sandbox

  sandbox-api:
    <<: [*sandbox, *api]
    ports: ["${PUBLISH_ON:-127.0.0.1}:8001:8000"]
    environment:
      <<: *sandbox-settings
      DOCFERRY_API_TOKEN: ${DOCFERRY_API_TOKEN:?Set it in .env}
      DOCFERRY_OLD_API_TOKEN: ${DOCFERRY_OLD_API_TOKEN:-}

  sandbox-flower:
    <<: [*sandbox, *flower]
    ports: ["${PUBLISH_ON:-127.0.0.1}:5556:5555"]
    environment:
      <<: *sandbox-settings
      DOCFERRY_FLOWER_PASSWORD: ${DOCFERRY_FLOWER_PASSWORD:?Set it in .env}

networks:
  live:
  sandbox:

volumes:
  redis:
  data:
  sandbox-data:
