global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The totals live in Redis, so one API process shows the work of all workers.
  - job_name: gpusort
    static_configs:
      - targets: ["api:8000"]
