"""The generated habits and intrusions. Settings are chosen on one cast, and figures are reported on the other."""

from dataclasses import dataclass, replace

BROWSER = "browser"


@dataclass(frozen=True)
class Program:
    """In a name or a certificate, `{}` stands for what differs each time that it returns."""

    title: str
    period: float = 100
    jitter: float = 0.2
    hours: float = 7
    sent: float = 900
    received: float = 1500
    spread: float = 0.02
    """Of its connections' sizes, in factors of e."""
    port: int = 443
    protocol: str = "tls"
    """Or get, post, upload, dns or tcp."""
    name: str = ""
    certificate: str = ""
    self_signed: bool = False
    client: str = BROWSER
    signature: str = ""

    def mimic(self) -> "Program":
        """An intruder with its period and size."""
        name = "mimic{}.example" if self.name else ""
        shape = {"protocol": "tls", "port": 443, "certificate": "mimic{}", "client": "mimic{}", "self_signed": False}
        return replace(self, title="mimic", name=name, signature="", **shape)

    def impostor(self) -> "Program":
        """An intruder that also has its port, its client software and its signature, but neither name nor key."""
        name, certificate = ("impostor{}.example" if each else "" for each in (self.name, self.certificate))
        return replace(self, title="impostor", name=name, certificate=certificate)


@dataclass(frozen=True)
class Cast:
    seeds: tuple[int, ...]
    habits: tuple[Program, ...]
    intrusions: tuple[Program, ...]
    implant: Program
    """Confirmed once, and then copied. With more jitter the prior alone would raise the copies."""


CHOOSING = Cast(
    (1, 2, 3),
    (
        Program("telemetry", 100, name="shard{}.telemetry.example", certificate="shard{}", client="telemetry"),
        Program("video", 25, 0.3, 2.5, 1400, 900_000, 0.1, name="edge{}.video.example", certificate="video"),
        Program("vpn", 900, 0.9, 3, 9000, 40_000, 1, 4443, certificate="vpn", self_signed=True, client="vpn"),
        Program("updater", 600, 0.9, 0.5, 500, 4e6, 0.5, 80, "get", client="updater"),
        Program("toolbar", 700, 0.9, 2, 1500, 9000, 1, name="t{}.toolbar.example", signature="Toolbar check-in"),
        Program("backup", 270, 0.9, 3, 1e7, protocol="upload", name="vault{}.backup.example", certificate="backup"),
        Program("console", 70, 0.2, 6, 650, 240, port=6568, protocol="tcp"),
    ),
    (
        Program("loader", 60, 0.3, 5, 420, 350, port=80, protocol="post", client="loader"),
        Program("shell", 45, 0.4, 3, 2500, 700, port=8443, certificate="shell{}", self_signed=True, client="shell"),
        Program("stealer", 200, 0.9, 2, 1.2e7, protocol="upload", name="drop{}.example", certificate="drop{}"),
        Program("trojan", 500, 0.9, 2, 700, 300, 0.5, name="panel{}.example", signature="Trojan check-in"),
    ),
    Program("implant", 75, 0.01, 9, 620, 410, name="implant{}.example", certificate="implant{}", client="implant"),
)
REPORTING = Cast(
    (101, 102, 103),
    (
        Program("chat", 55, 0.35, 5, 1300, 800, 0.05, name="poll{}.chat.example", certificate="chat"),
        Program("remote support", 120, 0.15, 7, 380, 380, port=5938, protocol="tcp"),
        Program("meter", 400, 0.8, 4, 2200, 450, 0.3, 8080, "post", client="meter"),
        Program("adverts", 40, 0.25, 3.5, 2600, 30_000, 0.08, name="www.advert{}.example", certificate="adverts"),
        Program("installer", 800, 0.9, 2, 1100, 60_000, 1, name="www.shop{}.example", signature="Installer agent"),
        Program("photos", 150, 0.9, 2, 8e6, protocol="upload", name="up{}.photos.example", certificate="photos{}"),
        Program("reputation", 30, 0.9, 1.5, protocol="dns", name="zone{}.reputation.example"),
    ),
    (
        Program("bot", 150, 0.2, 9, 300, 1200, port=7707, protocol="tcp"),
        Program("rat", 30, 0.5, 2.5, 1000, 5000, 0.05, name="cdn{}.example", certificate="rat{}", client="rat"),
        Program("dropper", 300, 0.9, 0.4, 450, 600_000, 0.3, 80, "get", client="dropper"),
        Program("tunnel", 20, 0.9, 1, protocol="dns", name="t.tunnel{}.example"),
        Program("miner", 600, 0.9, 2, 900, 900, 0.5, name="pool{}.example", signature="Miner login"),
    ),
    Program("implant", 130, 0.02, 12, 1750, 560, name="implant{}.example", certificate="implant{}", client="implant"),
)
FRESH = Cast(
    (201, 202, 203),
    (
        Program("mail", 45, 0.3, 4, 3100, 5200, 0.06, name="imap{}.post.example", certificate="post{}", client="post"),
        Program("licence", 90, 0.25, 6, 210, 640, port=27000, protocol="tcp"),
        Program("printer", 350, 0.85, 3, 5200, 300, 0.2, 8000, "post", client="printer"),
        Program("radio", 20, 0.2, 3, 700, 160_000, 0.05, name="live.station{}.example", certificate="streams"),
        Program("camera", 700, 0.9, 4, 30_000, 2000, 0.8, 9443, certificate="camera", self_signed=True, client="cam"),
        Program("game", 650, 0.9, 2.5, 2000, 15_000, 0.9, name="eu{}.game.example", signature="Game launcher"),
        Program("sync", 180, 0.9, 2.5, 9e6, protocol="upload", name="box{}.sync.example", certificate="sync"),
    ),
    (
        Program("backdoor", 80, 0.3, 6, 520, 260, port=4455, protocol="tcp"),
        Program("stager", 40, 0.4, 3, 1500, 2400, 0.04, name="static{}.example", certificate="stager{}", client="st"),
        Program("banker", 120, 0.6, 3, 3300, 200, 0.2, 8080, "post", client="banker"),
        Program("thief", 160, 0.9, 2, 1.1e7, protocol="upload", name="files{}.example", certificate="thief{}"),
        Program("spy", 550, 0.9, 2, 1200, 400, 0.5, name="gate{}.example", signature="Spyware check-in"),
    ),
    Program("implant", 95, 0.015, 10, 980, 2300, name="implant{}.example", certificate="implant{}", client="implant"),
)
CASTS = {"choosing": CHOOSING, "reporting": REPORTING, "fresh": FRESH}
