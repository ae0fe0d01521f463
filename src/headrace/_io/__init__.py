"""Paths, object stores, reading ahead, and the cache."""
