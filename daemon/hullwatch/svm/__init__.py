"""Arrays in, estimators out: kernels, clustering, ellipsoids and SVMs. No I/O."""
