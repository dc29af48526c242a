"""Radio links: what a channel loses, how it fades, and how the spectrum is shared."""
