"""Training the pulse extractor and the rate estimator."""
