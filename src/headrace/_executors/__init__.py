"""Turns requests into batches, on local threads or on Ray's actors."""
