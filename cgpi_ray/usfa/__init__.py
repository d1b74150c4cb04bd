"""Networks, replay and the training step."""
