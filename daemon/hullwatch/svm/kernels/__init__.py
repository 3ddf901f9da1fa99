"""Kernel functions and kernel expansions, on the CPU or a GPU. Training and scoring share them."""
