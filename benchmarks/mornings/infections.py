"""Leave one out: each real infection is hunted again after the incidents of all the others were confirmed."""

from itertools import groupby

from benchmarks.hunting.intrusions import HELD_OUT, Infection, infections, names, read
from benchmarks.papers.results import table
from hullwatch.data.snapshot import Example
from hullwatch.incidents.incident import MEDIUM, Incident
from hullwatch.incidents.learned import snapshot_of
from hullwatch.learning.fit_ranking import fit_ranking
from hullwatch.model.ranking import Ranking
from hullwatch.offline.hunting import Hunt
from hullwatch.text import duration


def hunted(infection: Infection, ranking: Ranking) -> list[Incident]:
    pipeline, chunks = read(f"infections/{infection.folder}", infection.pipeline, infection.home)
    (hunt := Hunt(pipeline)).engine.rank_by(ranking)

    def batches():
        for chunk in chunks:
            if chunk.events:
                hunt.read_events(chunk.events)
            yield chunk.batch

    hunt.read(batches())
    return hunt.incidents()


def own(infection: Infection, incidents: list[Incident]) -> list[Incident]:
    """The raised incidents of the cases that name the infection."""
    cases = (list(case) for _, case in groupby((i for i in incidents if i.severity >= MEDIUM), lambda i: i.case))
    return [each for case in cases if names(case, [infection.host], infection.others) for each in case]


def leave_one_out(*, held_out: bool) -> None:
    chosen, rows = [each for each in infections() if held_out or each.folder not in HELD_OUT], []
    before = {each: hunted(each, Ranking()) for each in chosen}
    for infection in chosen:
        confirmed = [one for other in chosen if other != infection for one in own(other, before[other])]
        after = hunted(infection, fit_ranking([Example(one.id, snapshot_of(one), True) for one in confirmed]))
        old, new = ({each.id: each for each in found} for found in (before[infection], after))
        lowered = sum(id_ not in new or new[id_].risk < each.risk for id_, each in old.items())
        risen = [each for id_, each in new.items() if each.risk > (old[id_].risk if id_ in old else 0)]
        newly = sum(each.severity >= MEDIUM > (old[each.id].severity if each.id in old else 0) for each in risen)
        first, then = (
            min((i.raised for i in own(infection, found)), default=0) for found in (before[infection], after)
        )
        sooner = duration(first - then) if first > then > 0 else "now found" if then > first == 0 else ""
        why = sorted({each.learned.text.partition(": ")[2] if each.learned else each.kind for each in risen})
        rows.append([infection.folder, len(confirmed), lowered, len(risen), newly, sooner, " ".join(why)])
    header = ["Capture", "Confirmed elsewhere", "Lowered", "Risen", "Newly medium", "Sooner by", "Why"]
    table("Real infections, each after the others were confirmed", header, rows)
