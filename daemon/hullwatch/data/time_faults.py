"""What was wrong with the times of a site's records, for `status` and `hunt` to report."""

from typing import Self

from msgspec import Struct

from hullwatch.text import counted, duration

MIN_SKEW_SECONDS = 10.0


class TimeFaults(Struct, frozen=True):
    strays: int = 0
    """Records whose time is over a day after the site's clock, or a month before it."""
    disordered: int = 0
    """Records that came over six hours late, or too late to be put in order."""
    skew: float = 0.0
    """Seconds between two sensors that see the same connections."""

    def since(self, earlier: Self) -> Self:
        return type(self)(max(self.strays - earlier.strays, 0), max(self.disordered - earlier.disordered, 0), self.skew)

    def sentences(self) -> list[str]:
        strays, disordered = counted(self.strays, "record"), counted(self.disordered, "record")
        found = (
            (self.strays, f"The time of {strays} is days from the others'. Check the sensor's clock."),
            (self.disordered, f"{disordered} came far out of order, which can weaken a rhythm or a burst."),
            (
                self.skew >= MIN_SKEW_SECONDS,
                f"Two sensors see the same connections, and their clocks differ by {duration(self.skew)}.",
            ),
        )
        return [sentence for applies, sentence in found if applies]
