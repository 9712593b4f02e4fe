# POSTGRES_PASSWORD=... ME2VEC_INPUT=/path/to/records docker compose up
# The input folder holds the records and their me2vec.toml. See docs/operations.md.
name: me2vec

x-me2vec: &me2vec
  image: me2vec-pipeline
  pull_policy: never  # the mlflow service builds it
  restart: unless-stopped
  init: true

x-environment: &environment
  ME2VEC_HOME: /me2vec
  ME2VEC_CONFIG: /input/me2vec.toml
  DAGSTER_HOME: /me2vec/dagster
  POSTGRES_HOST: postgres
  POSTGRES_PORT: "5432"
  POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?choose a password}
  CODE_HOST: code
  CODE_PORT: "4000"
  # For input in a database or a bucket. Each is passed on only where it is set.
  PGPASSWORD:
  ME2VEC_DATABASE_PASSWORD:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_REGION:
  AWS_ENDPOINT_URL:
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_DISABLE_TELEMETRY: "true"
  ME2VEC_DAGSTER_URL: http://127.0.0.1:${ME2VEC_DAGSTER_PORT:-3000}
  ME2VEC_MLFLOW_URL: http://127.0.0.1:${ME2VEC_MLFLOW_PORT:-5000}
  # Steps go to Celery when the stack is started with COMPOSE_PROFILES=workers.
  ME2VEC_CELERY_BROKER: ${COMPOSE_PROFILES:+redis://redis:6379/0}

x-dagster: &dagster
  <<: *me2vec
  environment: *environment
  volumes:
    - home:/me2vec
    - ${ME2VEC_INPUT:?name the folder of the records}:/input:ro
  configs:
    - { source: dagster, target: /me2vec/dagster/dagster.yaml }
    - { source: workspace, target: /me2vec/dagster/workspace.yaml }

x-health: &health
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: me2vec
      POSTGRES_DB: dagster
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, me2vec]

  mlflow:
    <<: *me2vec
    build: .
    pull_policy: build
    command:
      - mlflow
      - server
      - --app-name=me2vec
      - --backend-store-uri=postgresql+psycopg2://me2vec@postgres:5432/mlflow
      - --artifacts-destination=/artifacts
      - --allowed-hosts=mlflow:*,localhost:*,127.0.0.1:*
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
    environment:
      PGPASSWORD: *password
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes:
      - artifacts:/artifacts
    ports:
      - 127.0.0.1:${ME2VEC_MLFLOW_PORT:-5000}:5000
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  code:
    <<: *dagster
    command: [dagster, code-server, start, --host=0.0.0.0, --port=4000, -m, me2vec_pipeline.defs.definitions]
    depends_on:
      postgres: { condition: service_healthy }
      mlflow: { condition: service_started }
    healthcheck:
      <<: *health
      test: [CMD, dagster, api, grpc-health-check, --host=127.0.0.1, --port=4000]

  webserver:
    <<: *dagster
    command: [dagster-webserver, --host=0.0.0.0, --port=3000, -w, /me2vec/dagster/workspace.yaml]
    ports:
      - 127.0.0.1:${ME2VEC_DAGSTER_PORT:-3000}:3000
    depends_on:
      code: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, -w, /me2vec/dagster/workspace.yaml]
    depends_on:
      webserver: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, dagster-daemon, liveness-check]

  redis:
    image: redis:7
    profiles: [workers]
    restart: unless-stopped
    command: [redis-server, --port, "6379", --save, ""]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -p, "6379", ping]

  worker:
    <<: *dagster
    profiles: [workers]
    command: [celery, -A, me2vec_pipeline.defs.worker, worker, --concurrency=1, --prefetch-multiplier=1]
    environment:
      <<: *environment
      CELERY_BROKER_URL: redis://redis:6379/0
      CELERY_RESULT_BACKEND: redis://redis:6379/0
      ME2VEC_REDELIVER_SECONDS: ${ME2VEC_REDELIVER_SECONDS:-900}
    deploy:
      replicas: 2
    depends_on:
      redis: { condition: service_healthy }
      code: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, celery, -A, me2vec_pipeline.defs.worker, inspect, ping]

volumes:
  home:
  artifacts:
  postgres:

configs:
  databases:
    content: CREATE DATABASE mlflow;
  workspace:
    content: |
      load_from:
        - grpc_server: { host: { env: CODE_HOST }, port: { env: CODE_PORT }, location_name: me2vec }
  dagster:
    content: |
      telemetry: { enabled: false }
      nux: { enabled: false }
      storage:
        postgres:
          postgres_db:
            scheme: postgresql+psycopg2
            hostname: { env: POSTGRES_HOST }
            port: { env: POSTGRES_PORT }
            username: me2vec
            password: { env: POSTGRES_PASSWORD }
            db_name: dagster
      compute_logs:
        module: dagster._core.storage.noop_compute_log_manager
        class: NoOpComputeLogManager
      concurrency:
        runs: { max_concurrent_runs: ${ME2VEC_RUNS:-2} }
        pools: { granularity: run, default_limit: ${ME2VEC_RUNS:-2} }
      run_monitoring: { enabled: true }
