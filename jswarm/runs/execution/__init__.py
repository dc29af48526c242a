"""The host's loop, which takes runs to their ends on the devices at hand."""
