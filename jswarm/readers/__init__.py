"""Reads users' tables and flight logs, on the host."""
