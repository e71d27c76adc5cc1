# A team's servers and workers on one machine. The settings come from .env beside this file: see compose.env.example.
services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: targets
      POSTGRES_DB: targets
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image makes the database, a temporary server answers on the socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=targets]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in deploy/.env}
    # The settings go through standard input, because any user of the host can read a command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - "$$@" <<END
        appendonly yes
        requirepass "$$REDISCLI_AUTH"
        END
      - redis
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      retries: 12

  worker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        PYTHON_VERSION: ${PYTHON_VERSION:-3.11}
        LIBRARIES: ${LIBRARIES:-}
    command: [--processes, "${WORKER_PROCESSES:-2}"]
    restart: unless-stopped
    init: true
    stop_grace_period: 5m # to finish its tasks
    group_add: ["${TARGETS_GID:?set it in deploy/.env}"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      TARGETS_DATABASE: postgresql://targets@postgres:5432/targets
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      TARGETS_BROKER: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379/0
    volumes:
      - type: bind
        source: ${TARGETS_STORE:?set it in deploy/.env}
        target: /store
    depends_on:
      postgres:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      # That the folder and the database can be reached. If the worker itself ends, so does the container.
      test: [CMD, targets, list]
      interval: 1m
      start_period: 1m

volumes:
  postgres:
  redis:
