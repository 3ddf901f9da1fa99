"""Every detector. Where two read the same connections equally strongly, the earlier one wins."""

from hullwatch.detectors.beacon import BEACON
from hullwatch.detectors.brute_force import BRUTE_FORCE
from hullwatch.detectors.exfiltration import EXFILTRATION
from hullwatch.detectors.flood import FLOOD
from hullwatch.detectors.listed import LISTED
from hullwatch.detectors.persistent import PERSISTENT
from hullwatch.detectors.scan import SCAN
from hullwatch.detectors.tunnel import TUNNEL
from hullwatch.detectors.verdicts import ANOMALY, LEARNED

DETECTORS = {
    detector.kind: detector
    for detector in (
        LISTED,
        FLOOD,
        SCAN,
        BRUTE_FORCE,
        TUNNEL,
        EXFILTRATION,
        BEACON,
        PERSISTENT,
        LEARNED,
        ANOMALY,
    )
}
SUBJECTS = {subject.name: subject for detector in DETECTORS.values() for subject in detector.subjects}
