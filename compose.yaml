# replyq on Redis and PostgreSQL. docs/production.md says how to start and scale it.
# Settings come from ./replyq.toml, and secrets from ./.env. There are no default passwords.
name: replyq

x-replyq: &replyq
  build: .
  image: replyq:local
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - { path: .env, required: false }
  environment:
    REPLYQ_CONFIG: /etc/replyq.toml
    REPLYQ_DATABASE_URL: postgresql://replyq@postgres:5432/replyq
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    REPLYQ_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env, with letters and digits only}@redis:6379/0
    REPLYQ_API_TOKEN: ${REPLYQ_API_TOKEN:?set it in .env}
    REPLYQ_FLOWER__PASSWORD: ${REPLYQ_FLOWER__PASSWORD:?set it in .env}
    REPLYQ_FLOWER__URL: http://127.0.0.1:5555
    REPLYQ_SERVER__HOST: 0.0.0.0
    REPLYQ_FLOWER__HOST: 0.0.0.0
  volumes:
    - { type: bind, source: ./replyq.toml, target: /etc/replyq.toml, read_only: true, bind: { create_host_path: false } }
    - data:/data
  depends_on:
    redis: { condition: service_healthy }
    migrate: { condition: service_completed_successfully }

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 30s

services:
  redis:
    image: redis:7-alpine
    user: redis
    restart: unless-stopped
    # It only wakes workers, so it keeps nothing on disk.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *health
      interval: 3s
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  postgres:
    image: postgres:17-alpine
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: replyq
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      interval: 3s
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, replyq]

  migrate:
    <<: *replyq
    command: [replyq, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  gateway:
    <<: *replyq
    command: [replyq, gateway]
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8700/readyz')"]

  worker:
    <<: *replyq
    command: [replyq, worker]
    stop_grace_period: 35s # longer than worker.grace, so that a step in flight can end
    deploy: { replicas: 2 }
    healthcheck:
      <<: *health
      test: [CMD, replyq, doctor, --only, this-worker]

  beat:
    <<: *replyq
    command: [replyq, beat]
    healthcheck:
      <<: *health
      test: [CMD, replyq, doctor, --only, beat]

  flower:
    <<: *replyq
    command: [replyq, flower]
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  postgres:
  data:
