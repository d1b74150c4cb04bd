"""Gymnasium environments whose reward is the feature vector, and task sets."""
