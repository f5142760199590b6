"""Report generators that read a bag of patch features: MI-Gen and its four baselines."""
