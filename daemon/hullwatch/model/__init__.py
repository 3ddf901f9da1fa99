"""Inference only: the encoder, the SVM views, fusion, novelty, overrides, explanations and the model file."""
