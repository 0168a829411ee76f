# Prometheus alert rules for seawall. operations.md has a runbook for each.
# They take one `job` to be one fleet. Test them with: promtool test rules alerts_test.yml
groups:
  - name: seawall
    rules:
      - alert: SeawallHitRateLow
        # Of cacheable reads, on routes that get at least one a second.
        expr: |
          sum by (job, route) (rate(seawall_requests_total{outcome=~"memory|redis|joined|stale|not_found"}[2m]))
          /
          (sum by (job, route) (rate(seawall_requests_total{outcome=~"memory|redis|joined|stale|not_found|miss|shed"}[2m])) >= 1)
          < 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The hit rate of {{ $labels.route }} is {{ $value | humanizePercentage }}."

      - alert: SeawallOriginCallsJumped
        # Over 10 a second, and three times the half hour before.
        expr: |
          (sum by (job, route) (rate(seawall_origin_calls_total[1m])) > 10)
          > 3 * sum by (job, route) (rate(seawall_origin_calls_total[30m] offset 5m))
          # A rate over a half hour that began with a deployment is no baseline.
          and on (job, route) count by (job, route) (seawall_origin_calls_total offset 30m)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Origin calls for {{ $labels.route }} have jumped to {{ $value | humanize }}/s."

      - alert: SeawallOriginSlow
        expr: |
          histogram_quantile(0.9, sum by (job, route, le) (rate(seawall_origin_duration_seconds_bucket[2m]))) > 1
          and on (job, route) sum by (job, route) (rate(seawall_origin_calls_total[2m])) >= 0.1
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "One origin call in ten for {{ $labels.route }} takes over {{ $value | humanizeDuration }}."

      - alert: SeawallOriginFailing
        # Stale copies can hide this from clients, and so from every other alert.
        expr: |
          (sum by (job, route) (rate(seawall_origin_errors_total[2m])) >= 0.1)
          / sum by (job, route) (rate(seawall_origin_calls_total[2m]))
          > 0.2
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of origin calls for {{ $labels.route }} fail."

      - alert: SeawallLatencyHigh
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (rate(seawall_request_duration_seconds_bucket[2m]))) > 1
          and on (job, route) sum by (job, route) (rate(seawall_request_duration_seconds_count[2m])) >= 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The P99 of {{ $labels.route }} is {{ $value | humanizeDuration }}."

      - alert: SeawallShedding
        expr: sum by (job, route) (rate(seawall_requests_total{outcome="shed"}[1m])) > 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanize }} reads/s of {{ $labels.route }} get the fallback or a 503."

      - alert: SeawallRedisAway
        # An average, so that a Redis which comes and goes counts too.
        expr: count by (job) (avg_over_time(seawall_redis_up[1m]) <= 0.5)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Instances that can't use Redis: {{ $value }}."

      - alert: SeawallExpiryWaveAhead
        # Some minute of the next 15 would ask for over 100 calls a second, and three
        # times what the origin gets now. Instances all report the same Redis, but
        # each its own memory.
        expr: |
          max by (job) (
            max by (job, minute) (seawall_forecast_expiring_entries{source="redis", minute=~"0.|1[0-4]"})
            or
            sum by (job, minute) (seawall_forecast_expiring_entries{source="memory", minute=~"0.|1[0-4]"})
          ) / 60
          > clamp_min(3 * sum by (job) (rate(seawall_origin_calls_total[5m])), 100)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Within 15 minutes, entries will expire at {{ $value | humanize }}/s."

      - alert: SeawallWrongAnswers
        # A finding stands for an hour, unless later checks show that the page never holds still.
        expr: max by (job, route, verdict) (seawall_audit_findings) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "An audit has found wrong hits on {{ $labels.route }}: {{ $labels.verdict }}."
