"""What drivers run on: sums, steps, lockstep, replay and rehearsal."""
