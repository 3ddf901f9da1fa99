"""The five papers' experiments, rerun with Hullwatch's own code. Each module prints one paper's tables."""
