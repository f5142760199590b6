"""Reports rated by a model, or by pathologists on a blinded sheet."""
