"""Multiple-instance classifiers that read a bag of patch features."""
