"""The parts of `headrace.torch.DataLoader`. Unlike all others, they import torch."""
