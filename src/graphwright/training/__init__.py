"""The training loop, with its metrics, deadlines and checkpoints."""
