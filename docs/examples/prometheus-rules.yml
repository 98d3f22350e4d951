# Alerting rules for Prometheus, with the same faults and times as Ensue's own alerts have by default.
# They assume a scrape job named `ensue`. Every server reports the same figures, so each rule takes their maximum.
groups:
  - name: ensue
    rules:
      - alert: EnsueUnreachable
        # `/metrics` fails while the database does not answer, so this covers that too.
        expr: absent(up{job="ensue"} == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No server of Ensue answers, or its database does not.

      - alert: EnsueNoWorker
        expr: max(ensue_workers) == 0
        for: 30s
        keep_firing_for: 30s
        labels:
          severity: critical
        annotations:
          summary: No worker is alive, so nothing runs.

      - alert: EnsueFailedMessages
        expr: max by (name, kind) (ensue_fault{cause="failed"})
        keep_firing_for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} has failed messages. Retry or discard them."

      - alert: EnsueRefusedRequests
        # A refusal is a fault only for a moment, which a scrape could miss, so this reads the counter.
        expr: max by (observer) (increase(ensue_inbound_refused_total{cause!~"paused|method"}[2m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Inbound requests are being refused{{ with $labels.observer }} at {{ . }}{{ end }}."

      - alert: EnsueWorkDelayed
        # The cause is not among the labels, so that an outage and the backlog that it leaves are one alert.
        expr: max by (name, kind) (ensue_fault{cause!~"failed|refused|no_worker"}) unless on () max(ensue_workers) == 0
        for: 30s
        keep_firing_for: 30s
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.name \"A timer\" }} is stopped or behind. `ensue status --check` gives the cause."
