"""Collates a batch's fields, and hands them to the user's framework and device."""
