"""Masks and boxes, which move with their image."""
