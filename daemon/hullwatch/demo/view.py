"""The demo in the terminal."""

from rich.box import SIMPLE_HEAD
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from hullwatch.demo.story import Act, Story
from hullwatch.incidents.case_story import CaseStory
from hullwatch.text import moment

BAR = 12


def view(story: Story, *, finished: bool = False) -> RenderableType:
    table = Table(
        "",
        Column("Attacks caught", no_wrap=True),
        Column("False alarms", justify="right", no_wrap=True),
        box=SIMPLE_HEAD,
        pad_edge=False,
    )
    for number, act in enumerate(story.acts, 1):
        title = Text(f"{number}. {act.title}", style="bold" if act is story.acts[-1] and not finished else "")
        title.append(f"\n   {act.note}" if act.note else "", style="dim")
        table.add_row(title, _caught(act), f"{act.false_alarms:,} of {act.normal:,}" if act.normal else "")
    parts: list[RenderableType] = [
        Text.assemble(("Hullwatch demo. ", "bold"), "The traffic and the analyst are simulated; the daemon is real."),
        table,
    ]
    parts += map(_case, story.site.found)
    for alert in list(story.alerts)[-1 if finished else 0 :]:
        flow = f"{alert['source']['ip']} → {alert['destination']['ip']}:{alert['destination']['port']}"
        parts.append(
            Text.assemble((f"{alert['hullwatch']['class']}  ", "yellow"), flow, "\n", (alert["event"]["reason"], "dim"))
        )
    if finished:
        before, after = story.acts[2], story.acts[4]
        parts.append(
            Text(
                f"\nSummary: {before.caught / before.attacks:.0%} of the new attack was caught before the labels, and"
                f" {after.caught / max(after.attacks, 1):.0%} after the retrain, with"
                f" {after.false_alarms / after.normal:.2%} false alarms."
            )
        )
    return Group(*parts)


def _case(case: CaseStory) -> RenderableType:
    steps = Table.grid(Column(style="dim", no_wrap=True), Column(style="yellow", no_wrap=True), "", padding=(0, 2))
    for step in case.steps:
        tactic = step.technique.tactic if step.technique else step.lead.kind
        steps.add_row(moment(step.start, "%H:%M"), tactic, Text(step.lead.message))
    return Group(Text(f"Case {case.id}: {case.title}", style="bold"), steps, "")


def _caught(act: Act) -> Text:
    if not act.attacks:
        return Text()
    filled = round(BAR * act.caught / act.attacks)
    return Text.assemble(("█" * filled, "green"), ("░" * (BAR - filled), "red"), f" {act.caught} of {act.attacks}")
