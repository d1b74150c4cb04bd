"""What a sweep asks for: its plan, its search and its scores."""
