"""The commands that work on files: classify, train, evaluate and replay."""
