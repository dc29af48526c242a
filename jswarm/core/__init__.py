"""What every part of jswarm builds on: components, random streams, pytrees and whole files."""
