"""The model: encoding, fusion, novelty, explanations and verdicts."""
