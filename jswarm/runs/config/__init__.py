"""From a preset, a file or flags to a validated plan."""
