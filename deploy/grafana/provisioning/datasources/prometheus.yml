apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 5s  # the scrape interval
      exemplarTraceIdDestinations:
        - name: job_id
          # Provisioning fills in the variable. $$ leaves a $, for the panel to fill in the id.
          url: "${GPUSORT_PAGE_URL}/#/jobs/$${__value.raw}"
          urlDisplayLabel: Open the job
