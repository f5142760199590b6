"""What NLTK's METEOR uses of WordNet 3.0, under the licence in this folder."""
