"""Protocols, text metrics, entities, clinical findings and statistics."""
