"""Profiles of hosts, destinations and channels, and the behaviours that show in them with no baseline and no label.

A behaviour gives each connection its evidence: a sum of log likelihood ratios, which is zero where an analyst should
look. Each is a loop over the connections in their order, so that the way they are cut into batches changes nothing.
"""
