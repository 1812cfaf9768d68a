# Prometheus alerting rules. They expect the replicas to be scraped as the job "actions-cached".
groups:
  - name: actions-cached
    rules:
      - alert: CacheReplicaDown
        expr: up{job="actions-cached"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its jobs run without a cache."

      - alert: CacheDependencyDown
        expr: cache_dependency_up{dependency!="valkey"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.dependency }}: lookups miss and saves fail."

      - alert: CacheValkeyDown
        expr: cache_dependency_up{dependency="valkey"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Valkey. It is slower, and otherwise the same."

      - alert: CacheVolumeFull
        expr: increase(cache_refusals_total{reason="no_space"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses saves for lack of space."

      - alert: CacheJobFailing
        expr: cache_job_failing == 1 unless on (job, instance) cache_dependency_up{dependency!="valkey"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The background job {{ $labels.name }} fails on {{ $labels.instance }}. `actions-cached status` says why."

      - alert: CacheTooSmall
        expr: sum by (job) (increase(cache_eviction_age_seconds_bucket{le=~"21600(\\.0)?"}[1h])) > 10
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Entries are evicted within 6 hours of their last use. Raise the Storage Budget.

      - alert: CacheLosingBytes
        expr: sum by (job) (increase(cache_removals_total{reason=~"dangling|damaged"}[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Payloads are vanishing or damaged. Look for a lifecycle rule, a cleaner or a bad disk.

      - alert: CacheUploadsAbandoned
        expr: >-
          sum by (job) (increase(cache_abandoned_uploads_total[1h]))
          > 5 + sum by (job) (increase(cache_uploads_total[1h]))
        labels: {severity: warning}
        annotations:
          summary: Most uploads never finish. Run `actions-cached check` on a runner.

      - alert: CacheRepositoryRefused
        expr: sum by (job) (increase(cache_unlisted_requests_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: A repository outside ALLOWED_REPOSITORIES was refused. `actions-cached status` names it.
