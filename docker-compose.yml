# docs/operations.md describes the variables.
name: spreadwatch

x-spreadwatch: &spreadwatch
  build: .
  init: true
  restart: unless-stopped
  environment: &environment
    SPREADWATCH_KAFKA: kafka:29092
    SPREADWATCH_REDIS: redis://redis:6379
    SPREADWATCH_STATE_FOLDER: /home/spreadwatch/state
    # A variable with no value is passed in from the shell or .env, if it is set there.
    SPREADWATCH_RETENTION:
    SPREADWATCH_THRESHOLD:
    SPREADWATCH_ALERT_ROLES:
    SPREADWATCH_HOURLY_CAP:
    SPREADWATCH_MIN_REPOSTS:
    SPREADWATCH_MIN_CLAIMS:
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:29092,OUTSIDE://:9092,CONTROLLER://localhost:29093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:29092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:29092 --list
      interval: 10s
      timeout: 10s
      retries: 12

  redis:
    image: redis:7.4
    restart: unless-stopped
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      retries: 12

  worker:
    <<: *spreadwatch
    command: [worker, --health-port, "9464"]
    volumes: ["encoders:/home/spreadwatch/encoders"]
    environment:
      <<: *environment
      SPREADWATCH_MODEL:
      HF_HOME: /home/spreadwatch/encoders
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/health')"
      interval: 10s
      start_period: 5m  # the multilingual model first downloads its encoder

  refresher:
    <<: *spreadwatch
    command: [refresh]

  # A live feed is restarted whenever it stops, and resumes from the cursor in its volume. After a
  # file, the container idles, so that the file is not sent again and again.
  replay:
    <<: *spreadwatch
    volumes: ["${DATA:-.}:/data:ro", "feed:/home/spreadwatch/state"]
    working_dir: /data
    environment:
      <<: *environment
      SOURCE: ${SOURCE:-generated}
      REPLAY_OPTIONS: --speed ${SPEED:-120} ${REPLAY_OPTIONS:-}
      SPREADWATCH_BLUESKY_API:
    entrypoint: [sh, -efc]
    command:
      - |
        case "$$SOURCE" in ws://*|wss://*) exec spreadwatch replay "$$SOURCE" $$REPLAY_OPTIONS; esac
        spreadwatch replay "$$SOURCE" $$REPLAY_OPTIONS
        exec tail -f /dev/null
    depends_on:
      worker: {condition: service_healthy}

  # Optional: SPREADWATCH_DELIVER_URL=... docker compose --profile deliver up
  # A file's alerts are marked as a replay. Beside a live feed, those of earlier files are left out.
  deliver:
    <<: *spreadwatch
    profiles: [deliver]
    volumes: ["deliver:/home/spreadwatch/state"]
    environment:
      <<: *environment
      SOURCE: ${SOURCE:-generated}
      DELIVER_OPTIONS: ${DELIVER_OPTIONS:-}
      SPREADWATCH_DELIVER_URL:
      SPREADWATCH_DELIVER_SECRET:
      SPREADWATCH_CONSOLE_URL:
      SPREADWATCH_DELIVER_HEALTH_PORT: "9465"
    entrypoint: [sh, -efc]
    command:
      - |
        case "$$SOURCE" in ws://*|wss://*) exec spreadwatch deliver $$DELIVER_OPTIONS; esac
        exec spreadwatch deliver --replays $$DELIVER_OPTIONS
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:9465/health')"
      interval: 10s
      start_period: 30s

  # Inside its container it listens beyond loopback, so it needs a token. Without one from the
  # environment it makes its own: docker compose exec console cat token
  console:
    <<: *spreadwatch
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["console:/home/spreadwatch/state"]
    working_dir: /home/spreadwatch/state
    environment:
      <<: *environment
      SPREADWATCH_CONSOLE_TOKEN:
      SPREADWATCH_CONSOLE_USER_HEADER:
    entrypoint: [sh, -efc]
    command:
      - |
        umask 077
        [ -s token ] || python -c "import secrets; print(secrets.token_urlsafe())" > token
        export SPREADWATCH_CONSOLE_TOKEN="$${SPREADWATCH_CONSOLE_TOKEN:-$$(cat token)}"
        exec spreadwatch console --host 0.0.0.0 --port 8750
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/')"
      interval: 10s
      start_period: 30s

volumes:
  kafka:
  redis:
  encoders:
  feed:
  deliver:
  console:
