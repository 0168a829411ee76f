# Unit tests of alerts.yml: promtool test rules alerts_test.yml
# In each, the job "bad" has the failure and the others come close to it.
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: SeawallHitRateLow
    interval: 30s
    input_series:
      - series: 'seawall_requests_total{job="bad", route="/p", outcome="memory"}'
        values: 0+1500x30
      - series: 'seawall_requests_total{job="bad", route="/p", outcome="miss"}'
        values: 0+1500x30
      - series: 'seawall_requests_total{job="fine", route="/p", outcome="stale"}'
        values: 0+2550x30
      - series: 'seawall_requests_total{job="fine", route="/p", outcome="miss"}'
        values: 0+450x30
      - series: 'seawall_requests_total{job="fine", route="/p", outcome="bypassed"}'
        values: 0+9000x30
      - series: 'seawall_requests_total{job="quiet", route="/p", outcome="memory"}'
        values: 0+0x30
      - series: 'seawall_requests_total{job="quiet", route="/p", outcome="miss"}'
        values: 0+15x30
      - series: 'seawall_requests_total{job="cold-start", route="/p", outcome="memory"}'
        values: 0+1500x30
      - series: 'seawall_requests_total{job="cold-start", route="/p", outcome="miss"}'
        values: 0+1500x6 9000+0x23
    alert_rule_test:
      - {eval_time: 4m, alertname: SeawallHitRateLow, exp_alerts: []}
      - eval_time: 7m
        alertname: SeawallHitRateLow
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: warning}
            exp_annotations: {summary: "The hit rate of /p is 50%."}

  - name: SeawallOriginCallsJumped
    interval: 30s
    input_series:
      - series: 'seawall_origin_calls_total{job="bad", route="/p"}'
        values: 0+300x80 27000+3000x10
      - series: 'seawall_origin_calls_total{job="doubled", route="/p"}'
        values: 0+300x80 24600+600x10
      - series: 'seawall_origin_calls_total{job="quiet", route="/p"}'
        values: 0+3x80 390+150x10
      - series: 'seawall_origin_calls_total{job="just-deployed", route="/p"}'
        values: _x69 0+3000x20
    alert_rule_test:
      - {eval_time: 41m, alertname: SeawallOriginCallsJumped, exp_alerts: []}
      - eval_time: 43m
        alertname: SeawallOriginCallsJumped
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: critical}
            exp_annotations: {summary: "Origin calls for /p have jumped to 100/s."}

  - name: SeawallOriginSlow
    interval: 30s
    input_series:
      - series: 'seawall_origin_duration_seconds_bucket{job="bad", route="/p", le="1"}'
        values: 0+0x20
      - series: 'seawall_origin_duration_seconds_bucket{job="bad", route="/p", le="2.5"}'
        values: 0+300x20
      - series: 'seawall_origin_duration_seconds_bucket{job="bad", route="/p", le="+Inf"}'
        values: 0+300x20
      - series: 'seawall_origin_calls_total{job="bad", route="/p"}'
        values: 0+300x20
      - series: 'seawall_origin_duration_seconds_bucket{job="fine", route="/p", le="1"}'
        values: 0+285x20
      - series: 'seawall_origin_duration_seconds_bucket{job="fine", route="/p", le="2.5"}'
        values: 0+300x20
      - series: 'seawall_origin_duration_seconds_bucket{job="fine", route="/p", le="+Inf"}'
        values: 0+300x20
      - series: 'seawall_origin_calls_total{job="fine", route="/p"}'
        values: 0+300x20
      - series: 'seawall_origin_duration_seconds_bucket{job="quiet", route="/p", le="1"}'
        values: 0+0x20
      - series: 'seawall_origin_duration_seconds_bucket{job="quiet", route="/p", le="2.5"}'
        values: 0+1x20
      - series: 'seawall_origin_duration_seconds_bucket{job="quiet", route="/p", le="+Inf"}'
        values: 0+1x20
      - series: 'seawall_origin_calls_total{job="quiet", route="/p"}'
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 2m, alertname: SeawallOriginSlow, exp_alerts: []}
      - eval_time: 6m
        alertname: SeawallOriginSlow
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: warning}
            exp_annotations: {summary: "One origin call in ten for /p takes over 2.35s."}

  - name: SeawallOriginFailing
    interval: 30s
    input_series:
      - series: 'seawall_origin_calls_total{job="bad", route="/p"}'
        values: 0+300x20
      - series: 'seawall_origin_errors_total{job="bad", route="/p"}'
        values: 0+150x20
      - series: 'seawall_origin_calls_total{job="fine", route="/p"}'
        values: 0+300x20
      - series: 'seawall_origin_errors_total{job="fine", route="/p"}'
        values: 0+30x20
      - series: 'seawall_origin_calls_total{job="quiet", route="/p"}'
        values: 0+1x20
      - series: 'seawall_origin_errors_total{job="quiet", route="/p"}'
        values: 0+1x20
    alert_rule_test:
      - {eval_time: 1m, alertname: SeawallOriginFailing, exp_alerts: []}
      - eval_time: 5m
        alertname: SeawallOriginFailing
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: critical}
            exp_annotations: {summary: "50% of origin calls for /p fail."}

  - name: SeawallLatencyHigh
    interval: 30s
    input_series:
      - series: 'seawall_request_duration_seconds_bucket{job="bad", route="/p", le="1"}'
        values: 0+2940x20
      - series: 'seawall_request_duration_seconds_bucket{job="bad", route="/p", le="2.5"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_bucket{job="bad", route="/p", le="+Inf"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_count{job="bad", route="/p"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_bucket{job="fine", route="/p", le="1"}'
        values: 0+2985x20
      - series: 'seawall_request_duration_seconds_bucket{job="fine", route="/p", le="2.5"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_bucket{job="fine", route="/p", le="+Inf"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_count{job="fine", route="/p"}'
        values: 0+3000x20
      - series: 'seawall_request_duration_seconds_bucket{job="quiet", route="/p", le="1"}'
        values: 0+0x20
      - series: 'seawall_request_duration_seconds_bucket{job="quiet", route="/p", le="2.5"}'
        values: 0+3x20
      - series: 'seawall_request_duration_seconds_bucket{job="quiet", route="/p", le="+Inf"}'
        values: 0+3x20
      - series: 'seawall_request_duration_seconds_count{job="quiet", route="/p"}'
        values: 0+3x20
    alert_rule_test:
      - {eval_time: 2m, alertname: SeawallLatencyHigh, exp_alerts: []}
      - eval_time: 6m
        alertname: SeawallLatencyHigh
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: critical}
            exp_annotations: {summary: "The P99 of /p is 1.75s."}

  - name: SeawallShedding
    interval: 30s
    input_series:
      - series: 'seawall_requests_total{job="bad", route="/p", outcome="shed"}'
        values: 0+0x10 600+600x10
      - series: 'seawall_requests_total{job="fine", route="/p", outcome="shed"}'
        values: 0+15x20
      - series: 'seawall_requests_total{job="fine", route="/p", outcome="miss"}'
        values: 0+900x20
    alert_rule_test:
      - {eval_time: 6m, alertname: SeawallShedding, exp_alerts: []}
      - eval_time: 8m
        alertname: SeawallShedding
        exp_alerts:
          - exp_labels: {job: bad, route: /p, severity: critical}
            exp_annotations: {summary: "20 reads/s of /p get the fallback or a 503."}

  - name: SeawallRedisAway
    interval: 30s
    input_series:
      - series: 'seawall_redis_up{job="bad", instance="a"}'
        values: 1+0x10 0+0x10
      - series: 'seawall_redis_up{job="bad", instance="b"}'
        values: 1+0x20
      - series: 'seawall_redis_up{job="blip", instance="a"}'
        values: 1+0x14 0 1+0x5
    alert_rule_test:
      - {eval_time: 6m30s, alertname: SeawallRedisAway, exp_alerts: []}
      - eval_time: 8m
        alertname: SeawallRedisAway
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations: {summary: "Instances that can't use Redis: 1."}

  - name: SeawallExpiryWaveAhead
    interval: 30s
    input_series:
      - series: 'seawall_forecast_expiring_entries{job="bad", instance="a", source="memory", minute="12"}'
        values: 0+0x10 4500+0x10
      - series: 'seawall_forecast_expiring_entries{job="bad", instance="b", source="memory", minute="12"}'
        values: 0+0x10 4500+0x10
      - series: 'seawall_origin_calls_total{job="bad", route="/p"}'
        values: 0+300x20
      - series: 'seawall_forecast_expiring_entries{job="one-redis", instance="a", source="redis", minute="12"}'
        values: 4500+0x20
      - series: 'seawall_forecast_expiring_entries{job="one-redis", instance="b", source="redis", minute="12"}'
        values: 4500+0x20
      - series: 'seawall_origin_calls_total{job="one-redis", route="/p"}'
        values: 0+300x20
      - series: 'seawall_forecast_expiring_entries{job="far-off", instance="a", source="redis", minute="40"}'
        values: 90000+0x20
      - series: 'seawall_origin_calls_total{job="far-off", route="/p"}'
        values: 0+300x20
      - series: 'seawall_forecast_expiring_entries{job="always-busy", instance="a", source="redis", minute="03"}'
        values: 60000+0x20
      - series: 'seawall_origin_calls_total{job="always-busy", route="/p"}'
        values: 0+30000x20
    alert_rule_test:
      - {eval_time: 6m, alertname: SeawallExpiryWaveAhead, exp_alerts: []}
      - eval_time: 8m
        alertname: SeawallExpiryWaveAhead
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: "Within 15 minutes, entries will expire at 150/s."}

  - name: SeawallWrongAnswers
    interval: 30s
    input_series:
      - series: 'seawall_audit_findings{job="bad", instance="1", route="/p", verdict="missed"}'
        values: 1x20
      - series: 'seawall_audit_findings{job="bad", instance="2", route="/p", verdict="missed"}'
        values: 0x20
      - series: 'seawall_audit_findings{job="retracted", route="/p", verdict="missed"}'
        values: 1x4 0x15
    alert_rule_test:
      - eval_time: 6m
        alertname: SeawallWrongAnswers
        exp_alerts:
          - exp_labels: {job: bad, route: /p, verdict: missed, severity: warning}
            exp_annotations: {summary: "An audit has found wrong hits on /p: missed."}
