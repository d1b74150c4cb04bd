"""One goal-reaching task on three engines: DeepMind Lab, ViZDoom and plain coordinates."""
