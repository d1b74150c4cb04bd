"""The lower and upper bounds on optimal action-values, as pure array functions."""
