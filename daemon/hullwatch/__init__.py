"""Hullwatch: a network intrusion detector that keeps learning."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hullwatch.svm.cascade import CascadeSVC
    from hullwatch.svm.ellipsoid.ellipsoid_svc import EllipsoidSVC
    from hullwatch.svm.incremental.incremental_svm import IncrementalSVM
    from hullwatch.svm.measures.measure_svc import MeasureSVC

__all__ = ["CascadeSVC", "EllipsoidSVC", "IncrementalSVM", "MeasureSVC"]

_MODULES = {
    "CascadeSVC": "cascade",
    "EllipsoidSVC": "ellipsoid.ellipsoid_svc",
    "IncrementalSVM": "incremental.incremental_svm",
    "MeasureSVC": "measures.measure_svc",
}


def __getattr__(name: str) -> object:
    """Import an estimator on first use, so that the command line starts without scikit-learn."""
    if name not in _MODULES:
        raise AttributeError(f"module 'hullwatch' has no attribute {name!r}")
    return getattr(import_module(f"hullwatch.svm.{_MODULES[name]}"), name)
