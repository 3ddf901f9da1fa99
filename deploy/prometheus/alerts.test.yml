# promtool test rules alerts.test.yml
# Each alert has a job in which it must fire, and one much like it in which it must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a daemon is down, though not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="hullwatch", instance="dead"}', values: 1 0x5}
      - {series: 'up{job="hullwatch", instance="restarted"}', values: 1 1 1 0 0 1}
      - {series: 'up{job="node", instance="other"}', values: 0x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: HullwatchDown
        exp_alerts:
          - exp_labels: {job: hullwatch, instance: dead, severity: critical}
            exp_annotations: {summary: Prometheus cannot reach dead.}

  - name: no daemon is known at all
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="other"}', values: 1x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: HullwatchDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus cannot reach any Hullwatch daemon.}

  - name: a daemon stays unready, while another only learns its baseline
    interval: 1m
    input_series:
      - {series: 'hullwatch_ready{job="hullwatch", instance="stuck"}', values: 0x40}
      - {series: 'hullwatch_ready{job="hullwatch", instance="new"}', values: _x20 0x20}
    alert_rule_test:
      - eval_time: 35m
        alertname: HullwatchNotReady
        exp_alerts:
          - exp_labels: {job: hullwatch, instance: stuck, severity: warning}
            exp_annotations: {summary: stuck has not been ready for 30 minutes. Its /readyz says why.}

  - name: a scorer makes no progress, and a trainer need not
    interval: 1m
    input_series:
      - {series: 'hullwatch_last_progress_timestamp_seconds{job="hullwatch", instance="stuck"}', values: 0 60 120x10}
      - {series: 'hullwatch_last_progress_timestamp_seconds{job="hullwatch", instance="busy"}', values: 0+60x12}
      - {series: 'hullwatch_last_progress_timestamp_seconds{job="hullwatch", instance="trainer"}', values: 0x12}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="stuck", sensor="a"}', values: 0x12}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="busy", sensor="a"}', values: 9x12}
    alert_rule_test:
      - {eval_time: 6m, alertname: HullwatchNoProgress}
      - eval_time: 8m
        alertname: HullwatchNoProgress
        exp_alerts:
          - exp_labels: {job: hullwatch, instance: stuck, severity: critical}
            exp_annotations: {summary: stuck has finished no work for five minutes.}

  - name: lag grows, as against shrinking, being small, or moving between scorers
    interval: 1m
    input_series:
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="1", sensor="growing"}', values: 0+500x30}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="1", sensor="shrinking"}', values: 90000-500x30}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="1", sensor="small"}', values: 0+5x30}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="1", sensor="moving"}', values: 0+500x30}
      - {series: 'hullwatch_lag_messages{job="hullwatch", instance="2", sensor="moving"}', values: 90000-600x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: HullwatchLagGrowing}
      - eval_time: 25m
        alertname: HullwatchLagGrowing
        exp_alerts:
          - exp_labels: {job: hullwatch, sensor: growing, severity: warning}
            exp_annotations: {summary: Hullwatch is falling behind growing.}

  - name: messages are lost, and a restart that resets the counter loses none
    interval: 1m
    input_series:
      - {series: 'hullwatch_lost_messages_total{job="hullwatch"}', values: 0x3 40x70}
      - {series: 'hullwatch_lost_messages_total{job="hullwatch-restarted"}', values: 40x3 0x70}
    alert_rule_test:
      - eval_time: 6m
        alertname: HullwatchMessagesLost
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: critical}
            exp_annotations: {summary: Kafka deleted messages before Hullwatch had read them.}
      - {eval_time: 70m, alertname: HullwatchMessagesLost}

  - name: messages are found lost at the start, before the first scrape
    interval: 1m
    input_series:
      - {series: 'hullwatch_lost_messages_total{job="hullwatch", instance="1"}', values: 40x70}
      - {series: 'process_start_time_seconds{job="hullwatch", instance="1"}', values: 0x70}
    alert_rule_test:
      - eval_time: 2m
        alertname: HullwatchMessagesLost
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: critical}
            exp_annotations: {summary: Kafka deleted messages before Hullwatch had read them.}
      - {eval_time: 70m, alertname: HullwatchMessagesLost}

  - name: an input brings nothing usable, as against starting with other logs
    interval: 1m
    input_series:
      - {series: 'hullwatch_unusable_input{job="hullwatch", sensor="dmz", seen="dns records"}', values: 1x8}
      - {series: 'hullwatch_unusable_input{job="hullwatch", sensor="lan", seen="dns records"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 7m
        alertname: HullwatchInputUnusable
        exp_alerts:
          - exp_labels: {job: hullwatch, sensor: dmz, seen: dns records, severity: critical}
            exp_annotations: {summary: "dmz brings no usable record, only dns records."}

  - name: a sensor is silent, as against being read by another scorer
    interval: 1m
    input_series:
      - {series: 'hullwatch_last_record_timestamp_seconds{job="hullwatch", instance="1", sensor="dmz"}', values: 0 60x14}
      - {series: 'hullwatch_last_record_timestamp_seconds{job="hullwatch", instance="1", sensor="lan"}', values: 0x15}
      - {series: 'hullwatch_last_record_timestamp_seconds{job="hullwatch", instance="2", sensor="lan"}', values: 0+60x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: HullwatchSensorSilent}
      - eval_time: 12m
        alertname: HullwatchSensorSilent
        exp_alerts:
          - exp_labels: {job: hullwatch, sensor: dmz, severity: critical}
            exp_annotations: {summary: No record has come from dmz for ten minutes.}

  - name: many records are rejected, or all of them, as against a few
    interval: 1m
    input_series:
      - {series: 'hullwatch_records_total{job="hullwatch", sensor="a"}', values: 0+1000x15}
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="malformed"}', values: 0+20x15}
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="no_id"}', values: 0+5x15}
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="bad_label"}', values: 0+20x15}
      - {series: 'hullwatch_records_total{job="hullwatch-all", sensor="a"}', values: 0x15}
      - {series: 'hullwatch_rejects_total{job="hullwatch-all", reason="no_id"}', values: 0+5x15}
      - {series: 'hullwatch_rejects_total{job="hullwatch-all", reason="malformed"}', values: 0x15}
    alert_rule_test:
      - eval_time: 14m
        alertname: HullwatchRecordsRejected
        exp_alerts:
          - exp_labels: {job: hullwatch, reason: malformed, severity: warning}
            exp_annotations: {summary: Over 1% of the records are rejected as malformed.}
          - exp_labels: {job: hullwatch-all, reason: no_id, severity: warning}
            exp_annotations: {summary: Over 1% of the records are rejected as no_id.}

  - name: one label is rejected
    interval: 1m
    input_series:
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="bad_label"}', values: 0x3 1x3}
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="bad_parcel"}', values: 0x6}
      - {series: 'hullwatch_rejects_total{job="hullwatch", reason="malformed"}', values: 0x3 1x3}
    alert_rule_test:
      - eval_time: 5m
        alertname: HullwatchLabelsRejected
        exp_alerts:
          - exp_labels: {job: hullwatch, reason: bad_label, severity: warning}
            exp_annotations: {summary: Messages for the trainer were rejected as bad_label.}

  - name: alerts surge, also at a site that had none, as against being steady, few or suppressed
    interval: 1m
    input_series:
      - {series: 'hullwatch_verdicts_total{job="hullwatch", class="scan"}', values: 0+30x120 3900+300x20}
      - {series: 'hullwatch_suppressed_alerts_total{job="hullwatch"}', values: 0x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-first", class="normal"}', values: 0+900x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-first", class="unknown"}', values: _x121 300+300x20}
      - {series: 'hullwatch_suppressed_alerts_total{job="hullwatch-first"}', values: 0x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-steady", class="scan"}', values: 0+300x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-steady", class="normal"}', values: 0x120 0+90000x20}
      - {series: 'hullwatch_suppressed_alerts_total{job="hullwatch-steady"}', values: 0x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-few", class="scan"}', values: 0x120 0+30x20}
      - {series: 'hullwatch_suppressed_alerts_total{job="hullwatch-few"}', values: 0x141}
      - {series: 'hullwatch_verdicts_total{job="hullwatch-suppressed", class="scan"}', values: 0x120 0+300x20}
      - {series: 'hullwatch_suppressed_alerts_total{job="hullwatch-suppressed"}', values: 0x120 0+300x20}
    alert_rule_test:
      - {eval_time: 119m, alertname: HullwatchAlertSurge}
      - eval_time: 135m
        alertname: HullwatchAlertSurge
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: warning}
            exp_annotations: {summary: Alerts come over five times as fast as in the hours before.}
          - exp_labels: {job: hullwatch-first, severity: warning}
            exp_annotations: {summary: Alerts come over five times as fast as in the hours before.}

  - name: one signal drifts
    interval: 1m
    input_series:
      - {series: 'hullwatch_drift_total{job="hullwatch", signal="novelty"}', values: 0x3 1x3}
      - {series: 'hullwatch_drift_total{job="hullwatch", signal="errors"}', values: 4x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: HullwatchDrift
        exp_alerts:
          - exp_labels: {job: hullwatch, signal: novelty, severity: info}
            exp_annotations: {summary: The rate of novelty has risen.}

  - name: retrains fail, are refused, or are accepted
    interval: 1m
    input_series:
      - {series: 'hullwatch_retrains_total{job="hullwatch-failing", outcome="failed"}', values: 0x3 1x3}
      - {series: 'hullwatch_retrains_total{job="hullwatch-refusing", outcome="refused"}', values: 0x3 1x3}
      - {series: 'hullwatch_retrains_total{job="hullwatch", outcome="accepted"}', values: 0+1x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: HullwatchRetrainFailed
        exp_alerts:
          - exp_labels: {job: hullwatch-failing, severity: warning}
            exp_annotations: {summary: A retrain failed. The trainer's log says why.}
      - eval_time: 5m
        alertname: HullwatchRetrainRefused
        exp_alerts:
          - exp_labels: {job: hullwatch-refusing, severity: warning}
            exp_annotations: {summary: "The gate refused a model, and its new labels went into quarantine."}

  - name: a model is stale, as against having nothing to learn, or learning all the time
    interval: 1m
    input_series:
      - {series: 'hullwatch_labels_waiting{job="hullwatch"}', values: 0x69 3x70}
      - {series: 'hullwatch_model_timestamp_seconds{job="hullwatch"}', values: 0x140}
      - {series: 'hullwatch_labels_waiting{job="hullwatch-idle"}', values: 0x140}
      - {series: 'hullwatch_model_timestamp_seconds{job="hullwatch-idle"}', values: 0x140}
      - {series: 'hullwatch_labels_waiting{job="hullwatch-busy"}', values: 3x140}
      - {series: 'hullwatch_model_timestamp_seconds{job="hullwatch-busy"}', values: 0+60x140}
    alert_rule_test:
      - {eval_time: 120m, alertname: HullwatchModelStale}
      - eval_time: 135m
        alertname: HullwatchModelStale
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: warning}
            exp_annotations: {summary: Labels have waited an hour for a model that knows them.}

  - name: a scorer stays behind, as against following a moment later
    interval: 1m
    input_series:
      - {series: 'hullwatch_model_info{job="hullwatch", instance="trainer", version="2"}', values: 1x15}
      - {series: 'hullwatch_model_info{job="hullwatch", instance="scorer", version="1"}', values: 1x15}
      - {series: 'hullwatch_model_info{job="hullwatch-well", instance="trainer", version="2"}', values: 1x15}
      - {series: 'hullwatch_model_info{job="hullwatch-well", instance="scorer", version="1"}', values: 1 stale}
      - {series: 'hullwatch_model_info{job="hullwatch-well", instance="scorer", version="2"}', values: _ 1x14}
    alert_rule_test:
      - eval_time: 12m
        alertname: HullwatchModelsDiffer
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: warning}
            exp_annotations: {summary: A scorer does not serve the trainer's model.}

  - name: the history's place is away, as against being written
    interval: 1m
    input_series:
      - {series: 'hullwatch_history_written_timestamp_seconds{job="hullwatch"}', values: 0x30}
      - {series: 'hullwatch_history_written_timestamp_seconds{job="hullwatch-well"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: HullwatchHistoryDelayed}
      - eval_time: 25m
        alertname: HullwatchHistoryDelayed
        exp_alerts:
          - exp_labels: {job: hullwatch, severity: warning}
            exp_annotations: {summary: The history's files cannot be written.}
