"""An evaluation as one HTML page."""

from html import escape

from hullwatch.evaluation.scores import Evaluation


def report(evaluation: Evaluation) -> str:
    return f"<!doctype html><pre>{escape(evaluation.text())}</pre>"
