"""What happens on one client: its training, and what it then reports and sends."""
