"""The whole loop on simulated traffic: the real daemon, a made-up network, and a scripted analyst."""
