"""COCO's annotation files: instances, keypoints and captions."""
