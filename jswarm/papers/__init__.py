"""The papers' experiments as sweeps, and what they show beside the papers' own figures."""
