"""Video clips in Arrow files: `ipc` finds and unpacks the frames, `source` numbers the clips."""
