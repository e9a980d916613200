# Every API process shows the same totals, so each rule takes their maximum and never their sum.
groups:
  - name: gpusort
    rules:
      - alert: GpusortDown
        expr: max by (job) (up{job="gpusort"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API process gives its metrics, so the other alerts are blind.
          description: Check that the API runs and reaches Redis.

      - alert: GpusortNoWorker
        expr: max by (job) (gpusort_workers) == 0
        for: 5m  # a worker's first start compiles the kernels
        labels: {severity: critical}
        annotations:
          summary: No worker is alive, so jobs only queue up.
          description: Read the workers' logs, and check their GPUs with nvidia-smi.

      - alert: GpusortQueueGrowing
        expr: |
          max by (job) (deriv(gpusort_queued_jobs[15m])) > 0
          and max by (job) (gpusort_queue_age_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs come faster than they end, and the oldest has waited over five minutes.
          description: Add workers, or divide the devices among more of them.

      - alert: GpusortJobsFailing
        expr: |
          sum by (job) (max by (job, cause) (increase(gpusort_job_failures_total{cause!="input"}[15m])))
          / sum by (job) (max by (job, status) (increase(gpusort_jobs_total[15m])))
          > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs fail, not counting bad input."
          description: GET /jobs?status=failed gives each job's error, with its cure.

      - alert: GpusortVerificationFailed
        expr: max by (job) (increase(gpusort_job_failures_total{cause="verification"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: A sort gave a wrong result, which was thrown away.
          description: The failed job names its worker. Test those devices' memory, and report a bug.

      - alert: GpusortDiskFilling
        expr: |
          min by (job) (
            gpusort_data_dir_free_bytes / gpusort_data_dir_size_bytes < 0.1
            or (
              gpusort_data_dir_free_bytes / gpusort_data_dir_size_bytes < 0.4
              and predict_linear(gpusort_data_dir_free_bytes[1h], 4 * 3600) < 0
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The data dir is nearly full, or will be within four hours.
          description: Delete jobs, shorten --retention, or give the data dir more space.
