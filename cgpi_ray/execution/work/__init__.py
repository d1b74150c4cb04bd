"""What workers do. They get and return bytes and tables, so they need no access to the study folder."""
