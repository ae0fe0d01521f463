"""The last codec, Pillow, and the decoding of single images."""
