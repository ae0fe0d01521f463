"""What WebDataset and TFRecord share: files whose samples lie end to end."""
