"""The host side of a run: configs, the loop over rounds, and the folder that it writes."""
