"""The settings that say how a model is trained and how it decides."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Train(Struct, frozen=True, forbid_unknown_fields=True):
    trainer: Literal["ellipsoid", "full", "cascade", "measures"] = "ellipsoid"
    C: Positive | None = None
    gamma: Positive | None = None
    kernel: Literal["rbf", "linear", "poly", "chi2", "mahalanobis"] = "rbf"
    degree: Annotated[int, Meta(ge=1, le=5)] = 3
    device: Literal["cpu", "cuda"] = "cpu"
    features: tuple[str, ...] = ()
    """The features that models see. Empty means all."""
    select_features: bool = False
    """Whether a decision tree chooses among them."""
    balance: bool = False
    """Whether every class weighs the same in all."""
    clustering: Literal["variational", "gibbs"] = "variational"
    repair: bool = True
    calibration: Literal["held_out", "eliminated"] = "held_out"
    """With `clustering` and `repair`, the ellipsoid trainer's way to the thesis as printed."""
    presume_normal: bool = False
    """Whether a sample of unlabelled traffic is learned as normal."""


class Fusion(Struct, frozen=True, forbid_unknown_fields=True):
    rule: Literal["dempster", "vote"] = "dempster"


class Novelty(Struct, frozen=True, forbid_unknown_fields=True):
    budget: Annotated[float, Meta(ge=0, le=0.5)] = 0.01
    """The share of normal traffic that may be flagged as novel. Zero turns novelty off."""
