"""Stages, their keys and their store. It knows nothing of captions, and nothing here is public."""
