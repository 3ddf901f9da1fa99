"""`hullwatch status`."""

import json
from collections import Counter

from msgspec import to_builtins

from hullwatch.cli.options import Json, PipelineName, Settings, StateFolder, opened, pipeline_of
from hullwatch.data.coverage import CONNECTIONS, coverage
from hullwatch.text import counted, printable


def status(name: PipelineName, as_json: Json = False, folder: StateFolder = None, settings: Settings = None) -> None:
    """Say whether the daemon runs, what it reads, which model serves, and what waits.

    The exit status is 1 if it is not working.

    \b
    Example:
      hullwatch status zeek
    """
    from hullwatch.incidents.incident import SEVERITIES
    from hullwatch.triage.overview import Overview
    from hullwatch.triage.wording import ago

    pipeline = pipeline_of(name, settings)
    with opened(folder, pipeline) as state:
        overview, by_severity = Overview.of(state), Counter[int]()
        cases, learning = state.cases.undecided(), state.incidents.learning()
        set_aside = len(state.decisions.set_aside())
        for (_, severity), count in state.incidents.undecided().items():
            by_severity[severity] += count
    undecided = {word: by_severity[severity] for word, severity in reversed(SEVERITIES.items())}
    open_cases = {word: cases[SEVERITIES[word]] for word in undecided if word != "low"}
    if as_json:
        report = {
            "working": not overview.outage,
            "running": bool(overview.daemon and overview.daemon.running),
            "message": overview.headline,
            "inputs": to_builtins(overview.inputs),
            "sites": to_builtins(overview.sites),
            "model": {"version": overview.model, "in_service": overview.in_service},
            "cases": open_cases,
            "incidents": undecided,
            "learning": learning | {"set_aside": set_aside},
            "labels": {"waiting": overview.waiting, "quarantined": overview.quarantined},
            "unsent_changes": len(overview.unsent),
            "webhook_fault": overview.webhook_fault,
        }
        print(json.dumps(report))
    else:
        lines = [overview.headline]
        for each in overview.inputs:
            last = f", the last {ago(each.last_record)}" if each.last_record else ""
            noun = "connection" if each.events else "record"
            lines.append(f"  {each.origin}: read {counted(each.records, noun)}{last}; {each.lag:,} wait.")
            logs = coverage(pipeline.records.format, {CONNECTIONS: each.records} | each.events)
            lines += [f"    {line}" for line in logs]
        if overview.daemon and not overview.daemon.running:
            lines.append(f"  Its last sign of life was {ago(overview.updated)}.")
        lines += [*overview.other_faults, overview.model_words]
        for noun, counts in (("cases", open_cases), ("incidents", undecided)):
            waiting = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
            lines.append(f"Undecided {noun}: {waiting or 'none'}.")
        if any(learning.values()):
            effects = f"lowered {counted(learning['lowered'], 'incident')} and found {learning['found']:,}"
            lines.append(f"Learning has {effects}. `hullwatch incidents --lowered` and `--found` list them.")
        if set_aside:
            lines.append(f"Rolled back: {counted(set_aside, 'decision')}. `hullwatch labels list` names them.")
        if overview.quarantined:
            lines.append(f"In quarantine: {counted(overview.quarantined, 'label')}. `hullwatch labels list` says why.")
        print("\n".join(map(printable, lines)))
    raise SystemExit(int(overview.outage is not None))
