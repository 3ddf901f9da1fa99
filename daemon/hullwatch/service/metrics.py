"""Every metric that the daemon exports. Label values are bounded: sensors, classes, and fixed words."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from hullwatch.config.pipeline import NORMAL, UNKNOWN
from hullwatch.data.arrays import Floats
from hullwatch.detectors.registry import DETECTORS
from hullwatch.formats.decoded import REASONS
from hullwatch.incidents.incident import SEVERITIES
from hullwatch.service.child import memory_bytes

BAD_LABEL = "bad_label"
BAD_FORWARD = "bad_parcel"
"""A scorer's message that the trainer cannot read."""

disable_created_metrics()  # type: ignore[no-untyped-call]


class Latency(Collector):
    """A histogram that observes a whole array at once."""

    BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 300.0, np.inf)

    def __init__(self) -> None:
        self._counts, self._sum = np.zeros(len(self.BOUNDS), dtype=int), 0.0

    def observe(self, seconds: Floats) -> None:
        self._counts = self._counts + np.bincount(np.searchsorted(self.BOUNDS, seconds), minlength=len(self.BOUNDS))
        self._sum += float(seconds.clip(0).sum())

    def collect(self) -> Iterator[HistogramMetricFamily]:
        bounds = ["+Inf" if bound == np.inf else str(bound) for bound in self.BOUNDS]
        yield HistogramMetricFamily(
            "hullwatch_latency_seconds",
            "From the sending of a connection's last record to its verdict.",
            buckets=list(zip(bounds, self._counts.cumsum().tolist(), strict=True)),
            sum_value=self._sum,
        )


class Metrics:
    def __init__(self, streams: Iterable[str], classes: Iterable[str]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.latency = Latency()
        self.registry.register(self.latency)
        counter, gauge, streams = self._counter, self._gauge, list(streams)

        self.records = counter("records", "Records read, by sensor or site.", "sensor", streams)
        self.rejects = counter(
            "rejects", "Records and labels that were refused.", "reason", (*REASONS, BAD_LABEL, BAD_FORWARD)
        )
        self.passed_over = counter("passed_over", "Records of kinds that are not read.")
        self.late = counter("late_records", "Records that came twice, or after their connection was scored.")
        self.lost = counter("lost_messages", "Messages that retention deleted before they were read.")
        self.lag = gauge("lag_messages", "Messages not yet read.", "sensor", streams)
        self.joining = gauge("joining_connections", "Connections that wait for a sensor.")
        self.last_record = gauge(
            "last_record_timestamp_seconds", "When a record was last read, or the start.", "sensor", streams
        )
        self.last_progress = gauge(
            "last_progress_timestamp_seconds", "When work was last committed, or none was waiting."
        )
        self.unusable = gauge("unusable_input", "1 while an input brings only what `seen` names.", "sensor seen")
        self.ready = gauge("ready", "1 if /readyz says so.")
        gauge("memory_bytes", "Resident, with the reading and the training process.").set_function(memory_bytes)

        self.verdicts = counter("verdicts", "Connections scored.", "class", (NORMAL, UNKNOWN, *classes))
        self.partial = counter("partial_verdicts", "Connections scored without every sensor.")
        self.novel = counter("novel_verdicts", "Connections unlike any normal traffic.")
        self.corrected = counter("corrected_verdicts", "Verdicts that a label changed before a retrain.")
        self.suppressed = counter("suppressed_alerts", "Alerts that a suppression rule silenced.")
        self.incidents = counter("incidents", "Incidents that reached medium severity.")
        self.raised = counter("incidents_raised", "Times that an incident reached a severity.", "kind severity")
        self.undecided = gauge("incidents_undecided", "Incidents that wait for a decision.", "kind severity")
        listed = [severity for severity in SEVERITIES if severity != "low"]
        self.cases = gauge("cases_undecided", "Cases that wait for a decision.", "severity", listed)
        effects = ("lowered", "found")
        self.learning = gauge("incidents_learning", "Incidents that learning has lowered or found.", "effect", effects)
        for kind, severity in product(DETECTORS, listed):
            self.raised.labels(kind, severity)

        self.labels = counter("labels", "Labels and retractions stored.")
        self.unmatched = gauge("labels_unmatched", "Labels whose connection has not been found.")
        self.dropped = counter(
            "labels_dropped", "Unmatched labels given up, oldest first, to keep their number bounded."
        )
        self.waiting = gauge("labels_waiting", "Labels that the model has not learned yet.")
        self.quarantined = gauge("labels_quarantined", "Labels set aside by a refusal or a rollback.")
        kinds = ("alerts", "others")
        self.reach = gauge(
            "lookup_oldest_timestamp_seconds", "How far back a label can find its connection.", "kind", kinds
        )
        self.stored = gauge("lookup_bytes", "Disk taken by recent connections.", "kind", kinds)
        self.history_size = gauge("history_bytes", "Disk taken by the history.", "kind", ("files", "waiting"))
        self.history_written = gauge(
            "history_written_timestamp_seconds", "When the history's files were last up to date."
        )

        self.accuracy = gauge(
            "rolling_accuracy_ratio", "Of recent labels, the share that the earlier verdict got right."
        )
        self.false_alarms = gauge(
            "rolling_false_alarm_ratio", "Of recent normal labels, the share that had raised an alert."
        )
        self.recall = gauge(
            "rolling_recall_ratio", "Of recent labels of a class, the share that had been given it.", "class"
        )
        self.drift = counter("drift", "Changes that ADWIN found.", "signal", ("errors", "novelty"))

        self.baseline = gauge("baseline_progress_ratio", "How much of the first baseline's traffic has been seen.")
        self.retrains = counter(
            "retrains", "Retrains, by how they ended.", "outcome", ("accepted", "refused", "failed")
        )
        self.retrain_seconds = gauge("retrain_seconds", "The last retrain, from its trigger to the swap.")
        self.stage_seconds = gauge(
            "retrain_stage_seconds", "Each stage of the model's training, over all views.", "stage"
        )
        self.rows = gauge("training_rows", "Rows that the current model learned from.")
        self.rows_kept = gauge("training_rows_kept", "Rows that were left after elimination and repair.")
        self.support_vectors = gauge("support_vectors", "Support vectors of the current model.", "sensor")
        self.certified = gauge("model_certified", "1 if every SVM of the current model holds its KKT certificate.")
        self.model = gauge("model_info", "The current model.", "version")
        self.model_time = gauge("model_timestamp_seconds", "When the current model began to serve here.")
        self.swaps = counter("model_swaps", "Times that one model replaced another.")
        self.damaged = counter("damaged_models", "Models that could not be read.")

        for timestamp in (self.last_progress, self.history_written, *map(self.last_record.labels, streams)):
            timestamp.set_to_current_time()
        for unmeasured in (self.accuracy, self.false_alarms):
            unmeasured.set(np.nan)

    def _counter(self, name: str, text: str, label: str = "", known: Iterable[str] = ()) -> Counter:
        counter = Counter(f"hullwatch_{name}", text, label.split(), registry=self.registry)
        for value in known:
            counter.labels(value)
        return counter

    def _gauge(self, name: str, text: str, label: str = "", known: Iterable[str] = ()) -> Gauge:
        gauge = Gauge(f"hullwatch_{name}", text, label.split(), registry=self.registry)
        for value in known:
            gauge.labels(value)
        return gauge
