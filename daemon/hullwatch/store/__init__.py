"""The state folder: labels, recent connections and model versions."""
