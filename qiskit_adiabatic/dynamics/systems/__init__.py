"""What is run: schedules, time-dependent Hamiltonians, tracks and their timings."""
