"""The paper's environments."""
