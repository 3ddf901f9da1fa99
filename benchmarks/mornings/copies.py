"""One implant is confirmed. Its copies then check in 20 times each, and so does harmless software of its shape."""

from dataclasses import replace

from benchmarks.mornings.casts import BROWSER, Cast, Program
from benchmarks.mornings.site import HOSTS, Site
from benchmarks.mornings.watch import is_shown, watching
from benchmarks.papers.results import table
from hullwatch.config.pipeline import NORMAL
from hullwatch.store.incidents.incident_store import IncidentFilter

COPIES = CHECK_INS = 20
NAME = "implant"


def one_site(cast: Cast, seed: int, *, teach: bool) -> list[list]:
    site, rows = Site(seed), []
    twin = replace(cast.implant, title="look-alike", name="n{}.agent.example", certificate="agent", client=BROWSER)

    def day(number: int, stage: str, *harmless: Program, copies: int = 0, implants: int = 0) -> None:
        """Each has a host of its own, and its own address, name and certificate."""
        site.browse(number)
        hosts = (f"10.1.0.{host}" for host in site.random.permutation(HOSTS))
        attacks = [site.run(cast.implant, number, is_attack=True, host=next(hosts)) for _ in range(implants)]
        attacks += [
            site.run(cast.implant, number, is_attack=True, check_ins=CHECK_INS, host=next(hosts)) for _ in range(copies)
        ]
        others = [site.run(each, number, is_attack=False, host=next(hosts)) for each in harmless]
        raised = [each for id_ in watch.read(site.day(number, 2)) if is_shown(each := watch.review.incident(id_))]
        found = {episode for each in raised for episode in site.episodes_of(each)}
        listed = watch.state.incidents.find(IncidentFilter())
        named = {episode for each in listed if each.class_ == NAME for episode in site.episodes_of(each)}
        alike = {each for each in others if each.title == twin.title}
        strays = sum(each.class_ == NAME and not site.episodes_of(each) for each in listed)
        counts = (found, set(attacks)), (named, set(attacks)), (named, set(others) - alike), (named, alike)
        mixed = sum(len({one.is_attack for one in site.episodes_of(each)}) > 1 for each in listed)
        rows.append([stage, *(f"{len(some & whole)} of {len(whole)}" for some, whole in counts), strays, mixed])
        for each in raised if teach else ():
            is_attack = site.is_attack(each)
            if (is_attack and implants) or (not is_attack and site.episodes_of(each) & alike):
                watch.decide([each], NAME if implants else NORMAL)
        watch.learn()
        rows[-1].append(watch.state.labels.quarantined())

    with watching() as watch:
        day(0, "The first implant", *cast.habits, implants=1)
        day(1, "After its confirmation", *cast.habits, copies=COPIES)
        day(2, "A look-alike comes", twin)
        day(3, "After its dismissal", *cast.habits, twin, copies=COPIES)
        day(4, "After a second dismissal", *cast.habits, twin, twin, copies=COPIES)
    return rows


def copies(cast: Cast) -> None:
    named = (f"{each} named" for each in ("Implants", "Habits", "Look-alikes", "Browsing"))
    header = ["", "Implants raised", *named, "Mixed incidents", "Labels in quarantine"]
    table(
        f"Site {cast.seeds[0]}, with no decisions",
        header[:2],
        [row[:2] for row in one_site(cast, cast.seeds[0], teach=False)],
    )
    for seed in cast.seeds:
        table(f"Site {seed}", header, one_site(cast, seed, teach=True))
