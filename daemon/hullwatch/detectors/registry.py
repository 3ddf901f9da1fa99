"""Every detector. Where two read the same connections equally strongly, the earlier one wins."""

from hullwatch.detectors.alerts import ALERT
from hullwatch.detectors.beacon import BEACON
from hullwatch.detectors.breach import BREACH
from hullwatch.detectors.brute_force import BRUTE_FORCE
from hullwatch.detectors.controllers import CONTROLLER
from hullwatch.detectors.exfiltration import EXFILTRATION
from hullwatch.detectors.flood import FLOOD
from hullwatch.detectors.generated_names import GENERATED_NAMES
from hullwatch.detectors.lateral import LATERAL
from hullwatch.detectors.listed import LISTED
from hullwatch.detectors.persistent import PERSISTENT
from hullwatch.detectors.ping_tunnel import PING_TUNNEL
from hullwatch.detectors.scan import SCAN
from hullwatch.detectors.traits import ODD_CHANNEL
from hullwatch.detectors.tunnel import TUNNEL
from hullwatch.detectors.verdicts import ANOMALY, LEARNED

DETECTORS = {
    detector.kind: detector
    for detector in (
        LISTED,
        CONTROLLER,
        FLOOD,
        SCAN,
        BRUTE_FORCE,
        TUNNEL,
        PING_TUNNEL,
        GENERATED_NAMES,
        BREACH,
        LATERAL,
        EXFILTRATION,
        BEACON,
        PERSISTENT,
        ALERT,
        ODD_CHANNEL,
        LEARNED,
        ANOMALY,
    )
}
SUBJECTS = {subject.name: subject for detector in DETECTORS.values() for subject in detector.subjects}
