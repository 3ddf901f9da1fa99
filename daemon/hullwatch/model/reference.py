"""The part of a model that no label on running traffic changes."""

from dataclasses import dataclass

from hullwatch.model.encoder import Encoder
from hullwatch.model.known_attacks import KnownAttacks
from hullwatch.model.novelty import NoveltyModel


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """Fitted on labelled files and on the baseline. A model carries it only so that a retrain need not fit it again."""

    fingerprint: str
    """Of the settings, the files' rows and the baseline's anchor."""
    encoder: Encoder
    parameters: dict[str, tuple[float, float]]
    """C and γ for each view."""
    novelty: NoveltyModel
    anchored: int
    """How many of its clusters come from the files and the anchor. The rest cover the baseline's later rows."""
    attacks: KnownAttacks
    later_fingerprint: str = ""
    """Of the later rows, the suspects and the budget."""
