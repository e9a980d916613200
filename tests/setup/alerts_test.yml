# For `promtool test rules`. The instances a and b are two API processes of one service.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: One API process is enough, and none is not
    interval: 1m
    input_series:
      - series: up{job="gpusort", instance="a"}
        values: 0x20
      - series: up{job="gpusort", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {eval_time: 9m, alertname: GpusortDown, exp_alerts: []}
      - eval_time: 13m
        alertname: GpusortDown
        exp_alerts:
          - exp_labels: {job: gpusort, severity: critical}
            exp_annotations:
              summary: No API process gives its metrics, so the other alerts are blind.
              description: Check that the API runs and reaches Redis.

  - name: A worker may restart, but not stay away
    interval: 1m
    input_series:
      - series: gpusort_workers{job="gpusort", instance="a"}
        values: 1 0x3 1x4 0x10
      - series: gpusort_workers{job="gpusort", instance="b"}
        values: 1 0x3 1x4 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: GpusortNoWorker, exp_alerts: []}
      - {eval_time: 14m, alertname: GpusortNoWorker, exp_alerts: []}
      - eval_time: 15m
        alertname: GpusortNoWorker
        exp_alerts:
          - exp_labels: {job: gpusort, severity: critical}
            exp_annotations:
              summary: No worker is alive, so jobs only queue up.
              description: Read the workers' logs, and check their GPUs with nvidia-smi.

  - name: A queue that grows, and then drains
    interval: 1m
    input_series:
      - series: gpusort_queued_jobs{job="gpusort", instance="a"}
        values: 0+2x30 58-2x25
      - series: gpusort_queue_age_seconds{job="gpusort", instance="a"}
        values: 0+30x56
    alert_rule_test:
      - {eval_time: 15m, alertname: GpusortQueueGrowing, exp_alerts: []}
      - eval_time: 25m
        alertname: GpusortQueueGrowing
        exp_alerts:
          - exp_labels: {job: gpusort, severity: warning}
            exp_annotations:
              summary: Jobs come faster than they end, and the oldest has waited over five minutes.
              description: Add workers, or divide the devices among more of them.
      - {eval_time: 45m, alertname: GpusortQueueGrowing, exp_alerts: []}

  - name: A queue that grows but is served at once
    interval: 1m
    input_series:
      - series: gpusort_queued_jobs{job="gpusort", instance="a"}
        values: 0+1x30
      - series: gpusort_queue_age_seconds{job="gpusort", instance="a"}
        values: 5x30
    alert_rule_test:
      - {eval_time: 30m, alertname: GpusortQueueGrowing, exp_alerts: []}

  - name: A fifth of the jobs fail, and two API processes count them once
    interval: 1m
    input_series:
      - series: gpusort_jobs_total{job="gpusort", instance="a", status="succeeded"}
        values: 0+8x30
      - series: gpusort_jobs_total{job="gpusort", instance="a", status="failed"}
        values: 0+2x30
      - series: gpusort_job_failures_total{job="gpusort", instance="a", cause="lost"}
        values: 0+2x30
      - series: gpusort_jobs_total{job="gpusort", instance="b", status="succeeded"}
        values: 0+8x30
      - series: gpusort_jobs_total{job="gpusort", instance="b", status="failed"}
        values: 0+2x30
      - series: gpusort_job_failures_total{job="gpusort", instance="b", cause="lost"}
        values: 0+2x30
    alert_rule_test:
      - {eval_time: 3m, alertname: GpusortJobsFailing, exp_alerts: []}
      - eval_time: 20m
        alertname: GpusortJobsFailing
        exp_alerts:
          - exp_labels: {job: gpusort, severity: warning}
            exp_annotations:
              summary: 20% of the jobs fail, not counting bad input.
              description: GET /jobs?status=failed gives each job's error, with its cure.

  - name: Bad input is no fault of the service, and a few failures are borne
    interval: 1m
    input_series:
      - series: gpusort_jobs_total{job="gpusort", instance="a", status="succeeded"}
        values: 0+10x30
      - series: gpusort_jobs_total{job="gpusort", instance="a", status="failed"}
        values: 0+10x30
      - series: gpusort_job_failures_total{job="gpusort", instance="a", cause="input"}
        values: 0+9x30
      - series: gpusort_job_failures_total{job="gpusort", instance="a", cause="other"}
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 20m, alertname: GpusortJobsFailing, exp_alerts: []}

  - name: The first failed verification alerts at once, and for an hour
    interval: 1m
    input_series:
      - series: gpusort_job_failures_total{job="gpusort", instance="a", cause="verification"}
        values: 0x9 1x70
      - series: gpusort_job_failures_total{job="gpusort", instance="a", cause="input"}
        values: 0+1x80
    alert_rule_test:
      - {eval_time: 9m, alertname: GpusortVerificationFailed, exp_alerts: []}
      - eval_time: 10m
        alertname: GpusortVerificationFailed
        exp_alerts:
          - exp_labels: {job: gpusort, severity: critical}
            exp_annotations:
              summary: A sort gave a wrong result, which was thrown away.
              description: The failed job names its worker. Test those devices' memory, and report a bug.
      - {eval_time: 75m, alertname: GpusortVerificationFailed, exp_alerts: []}

  - name: A disk that is nearly full
    interval: 1m
    input_series:
      - series: gpusort_data_dir_size_bytes{job="gpusort", instance="a"}
        values: 1000x20
      - series: gpusort_data_dir_free_bytes{job="gpusort", instance="a"}
        values: 50x20
    alert_rule_test:
      - {eval_time: 5m, alertname: GpusortDiskFilling, exp_alerts: []}
      - eval_time: 15m
        alertname: GpusortDiskFilling
        exp_alerts: &disk
          - exp_labels: {job: gpusort, severity: warning}
            exp_annotations:
              summary: The data dir is nearly full, or will be within four hours.
              description: Delete jobs, shorten --retention, or give the data dir more space.

  - name: A disk that fills fast
    interval: 1m
    input_series:
      - series: gpusort_data_dir_size_bytes{job="gpusort", instance="a"}
        values: 1000x90
      - series: gpusort_data_dir_free_bytes{job="gpusort", instance="a"}
        values: 700-5x90
    alert_rule_test:
      - {eval_time: 50m, alertname: GpusortDiskFilling, exp_alerts: []}
      - {eval_time: 80m, alertname: GpusortDiskFilling, exp_alerts: *disk}

  - name: A disk that is well used, and stays so
    interval: 1m
    input_series:
      - series: gpusort_data_dir_size_bytes{job="gpusort", instance="a"}
        values: 1000x60
      - series: gpusort_data_dir_free_bytes{job="gpusort", instance="a"}
        values: 200x60
    alert_rule_test:
      - {eval_time: 60m, alertname: GpusortDiskFilling, exp_alerts: []}
