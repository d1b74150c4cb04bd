"""Running a request's missing work on Ray. No other package imports Ray."""
