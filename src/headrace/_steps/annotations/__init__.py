"""Masks, boxes, keypoints and further images, which move with their image."""
