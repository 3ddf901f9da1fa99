import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from hullwatch.config.loading import load_pipeline
from hullwatch.data.arrays import strings
from hullwatch.data.batch import Batch
from hullwatch.data.examples import Examples
from hullwatch.features.bgp_ratios import PAST, MinuteRatios
from hullwatch.formats.files.file_reader import read_files
from tests.traffic import train

PIPELINE = load_pipeline("bgp")
COUNT, RATIO = (PIPELINE.numbers.index(name) for name in ("announcements", "announcements_ratio_10m"))


def ratios(counts, size=10**6):
    batch, trailing = Batch.unset(PIPELINE, ["minute"] * len(counts)), MinuteRatios(PIPELINE)
    batch.numbers[:, COUNT] = counts
    parts = [trailing.apply(batch.take(slice(start, start + size))) for start in range(0, len(batch), size)]
    return Batch.concatenate(parts).numbers[:, RATIO]


def traffic(minutes):
    return np.random.default_rng(0).lognormal(5, 0.5, minutes).round()


def test_a_ratio_is_the_recent_level_over_its_trailing_median():
    counts = traffic(PAST + 500)
    levels = np.convolve(np.log1p(counts), np.ones(10) / 10, "valid")

    assert ratios(counts)[-1] == pytest.approx(np.exp(levels[-1] - np.median(levels[-PAST:])), rel=1e-3)


def test_ratios_depend_neither_on_the_batch_size_nor_on_later_minutes():
    counts = traffic(300)

    assert ratios(counts[:200], size=7).tolist() == ratios(counts)[:200].tolist()


def test_a_collector_a_hundred_times_busier_looks_the_same():
    assert ratios(100 * traffic(500)) == pytest.approx(ratios(traffic(500)), rel=0.01)


def test_an_event_stands_out_for_a_day_and_lasting_growth_becomes_usual():
    during = ratios([99] * PAST + [499] * PAST)[PAST:]

    assert during[10 : 23 * 60] == pytest.approx(5)
    assert during[25 * 60 :] == pytest.approx(1)


def test_an_unset_count_gives_an_unset_ratio_and_leaves_the_past_alone():
    assert ratios([9, np.nan, 9]) == pytest.approx([1, np.nan, 1], nan_ok=True)


def test_the_published_labels_map_to_the_two_classes():
    assert [PIPELINE.class_of(label) for label in ("-1", "1")] == ["normal", "anomaly"]


@pytest.mark.parametrize(("worm", "least"), [("Code_Red_I", 0.85), ("Slammer", 0.9)])
@pytest.mark.slow
def test_two_worms_teach_the_third_and_later_traffic_stays_normal(data, worm, least):
    def read(*names):
        chunks = [chunk for _, chunk in read_files(PIPELINE, [str(data / "bgp" / f"{name}.csv.gz") for name in names])]
        classes = strings([PIPELINE.class_of(label) for chunk in chunks for label in chunk.labels])
        return Batch.concatenate([chunk.batch for chunk in chunks]), classes

    batch, classes = read(*(name for name in ("Slammer", "Nimda", "Code_Red_I") if name != worm))
    model = train(PIPELINE, Examples(batch, classes, *np.zeros((2, len(batch)), bool)), Batch.unset(PIPELINE), None, 1)

    batch, classes = read(worm)
    assert balanced_accuracy_score(classes, model.classify(batch).classes) >= least
    for name in ("RIPE_regular", "BCNET_regular"):
        assert model.classify(read(name)[0]).alerts.mean() <= 0.15
