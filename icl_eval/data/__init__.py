"""Cases and datasets; readers for reports, features and predictions."""
