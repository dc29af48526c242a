"""Many runs from one command: their points, their batches, and the machines that run them."""
