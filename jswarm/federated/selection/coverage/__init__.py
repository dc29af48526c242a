"""Selection by class coverage (Mrad et al. 2021): the problem, its solvers and its baselines."""
