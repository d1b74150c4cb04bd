"""From stored returns to a request's tables."""
