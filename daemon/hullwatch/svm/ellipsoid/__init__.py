"""`EllipsoidSVC`: cluster each class, enclose the clusters in ellipsoids, and eliminate rows (Gutta 2011)."""
