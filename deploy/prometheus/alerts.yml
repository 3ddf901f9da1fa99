# docs/monitoring.md says what to do about each alert. A job is one pipeline: its trainer and all of its scorers.
groups:
  - name: hullwatch-keeping-up
    rules:
      - alert: HullwatchDown
        expr: up{job=~"hullwatch.*"} == 0 or absent(up{job=~"hullwatch.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Prometheus cannot reach {{ or $labels.instance "any Hullwatch daemon" }}.'

      - alert: HullwatchNotReady
        expr: hullwatch_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 30 minutes. Its /readyz says why."

      - alert: HullwatchNoProgress
        # A trainer reads no sensor, so it has no lag and makes no progress of this kind.
        expr: time() - hullwatch_last_progress_timestamp_seconds > 300 and on (job, instance) hullwatch_lag_messages
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has finished no work for five minutes."

      - alert: HullwatchLagGrowing
        # Lag is summed first, so that a partition which moves between scorers does not look like growth.
        expr: |
          sum by (job, sensor) (hullwatch_lag_messages) > 1000
          and deriv(sum by (job, sensor) (hullwatch_lag_messages)[10m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Hullwatch is falling behind {{ $labels.sensor }}."

      # increase() misses what a counter gained before its first scrape, so a young process's whole count is taken too.
      - record: instance:hullwatch_young
        expr: time() - process_start_time_seconds{job=~"hullwatch.*"} < 3600

      - alert: HullwatchMessagesLost
        expr: |
          sum by (job) (increase(hullwatch_lost_messages_total[1h])) > 0
          or sum by (job) (hullwatch_lost_messages_total and on (job, instance) instance:hullwatch_young) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted messages before Hullwatch had read them.

  - name: hullwatch-seeing
    rules:
      - alert: HullwatchSensorSilent
        # Each scorer knows every sensor, and reads only its own partitions.
        expr: time() - max by (job, sensor) (hullwatch_last_record_timestamp_seconds) > 600
        labels: {severity: critical}
        annotations:
          summary: "No record has come from {{ $labels.sensor }} for ten minutes."

      - alert: HullwatchInputUnusable
        expr: hullwatch_unusable_input == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} brings no usable record, only {{ $labels.seen }}."

      - alert: HullwatchRecordsRejected
        expr: |
          sum by (job, reason) (rate(hullwatch_rejects_total{reason!~"bad_label|bad_parcel"}[5m]))
          > on (job) group_left 0.01 * sum by (job) (rate(hullwatch_records_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records are rejected as {{ $labels.reason }}."

      - alert: HullwatchLabelsRejected
        expr: |
          sum by (job, reason) (increase(hullwatch_rejects_total{reason=~"bad_label|bad_parcel"}[1h])) > 0
          or sum by (job, reason) (hullwatch_rejects_total{reason=~"bad_label|bad_parcel"} and on (job, instance) instance:hullwatch_young) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages for the trainer were rejected as {{ $labels.reason }}."

      - record: job:hullwatch_alerts:rate5m
        expr: |
          sum by (job) (rate(hullwatch_verdicts_total{class!="normal"}[5m]))
          - sum by (job) (rate(hullwatch_suppressed_alerts_total[5m]))
          or 0 * sum by (job) (rate(hullwatch_verdicts_total[5m]))

      - alert: HullwatchAlertSurge
        expr: |
          job:hullwatch_alerts:rate5m > 1
          and job:hullwatch_alerts:rate5m > 5 * avg_over_time(job:hullwatch_alerts:rate5m[6h] offset 1h)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Alerts come over five times as fast as in the hours before.

  - name: hullwatch-learning
    rules:
      - alert: HullwatchDrift
        expr: sum by (job, signal) (increase(hullwatch_drift_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "The rate of {{ $labels.signal }} has risen."

      - alert: HullwatchRetrainFailed
        expr: |
          sum by (job) (increase(hullwatch_retrains_total{outcome="failed"}[1h])) > 0
          or sum by (job) (hullwatch_retrains_total{outcome="failed"} and on (job, instance) instance:hullwatch_young) > 0
        labels: {severity: warning}
        annotations:
          summary: A retrain failed. The trainer's log says why.

      - alert: HullwatchRetrainRefused
        expr: |
          sum by (job) (increase(hullwatch_retrains_total{outcome="refused"}[1h])) > 0
          or sum by (job) (hullwatch_retrains_total{outcome="refused"} and on (job, instance) instance:hullwatch_young) > 0
        labels: {severity: warning}
        annotations:
          summary: The gate refused a model, and its new labels went into quarantine.

      - alert: HullwatchModelStale
        expr: |
          hullwatch_labels_waiting > 0
          and time() - hullwatch_model_timestamp_seconds > 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Labels have waited an hour for a model that knows them.

      - alert: HullwatchModelsDiffer
        expr: count by (job) (count by (job, version) (hullwatch_model_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A scorer does not serve the trainer's model.

      - alert: HullwatchHistoryDelayed
        expr: time() - hullwatch_history_written_timestamp_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history's files cannot be written.
