"""Batches that are made on other machines. Ray is imported when a loader asks for it."""
