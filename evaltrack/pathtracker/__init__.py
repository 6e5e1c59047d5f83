"""The PathTracker task: its models, their training and their evaluation."""
