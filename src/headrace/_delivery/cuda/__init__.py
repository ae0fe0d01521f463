"""Batches on a GPU. Nothing here imports a CUDA library before a loader asks for one."""
