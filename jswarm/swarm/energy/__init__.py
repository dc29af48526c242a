"""What flying and computing draw, the batteries, and a round's phases."""
