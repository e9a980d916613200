# With GPUs:  docker compose up
# Without:    docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
name: gpusort

x-gpusort: &gpusort
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    redis: {condition: service_healthy}

x-shared-settings: &shared-settings
  GPUSORT_REDIS_URL: redis://redis:6379/0
  GPUSORT_DATA_DIR: /data

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 6

services:
  api:
    <<: *gpusort
    # Without keys, it is open to the compose network. The host publishes it on loopback only.
    command: [serve, --workers, "0", --allow-anonymous]
    environment:
      <<: *shared-settings
      GPUSORT_HTTP_HOST: 0.0.0.0
      GPUSORT_API_KEYS: ${GPUSORT_API_KEYS:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    healthcheck:
      <<: *often
      test:
        - CMD
        - python
        - -c
        - |
          from urllib.request import urlopen
          urlopen("http://127.0.0.1:8000/healthz")

  worker:
    <<: *gpusort
    command: [worker, --devices, cuda]
    environment:
      <<: *shared-settings
      GPUSORT_CACHE_DIR: /cache
    volumes: ["data:/data", "kernel-cache:/cache"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
    healthcheck:
      <<: *often
      start_period: 5m  # the first start compiles the kernels
      test:
        - CMD
        - python
        - -c
        - |
          import os, socket
          from gpusort.jobs.connection import connect
          from gpusort.jobs.workers import WorkerRegistry
          workers = WorkerRegistry(connect(os.environ["GPUSORT_REDIS_URL"])).alive()
          assert socket.gethostname() in [worker.host for worker in workers]

  redis:
    image: redis:7.4.5-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, ""]
    restart: unless-stopped
    volumes: ["redis:/data"]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sorting.json
      GPUSORT_PAGE_URL: ${GPUSORT_PAGE_URL:-http://localhost:8000}  # where exemplars lead
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *often
      start_period: 1m
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  data:
  kernel-cache:
  redis:
  prometheus:
  grafana:
