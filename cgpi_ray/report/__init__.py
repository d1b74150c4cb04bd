"""What people read: tables and the HTML page."""
