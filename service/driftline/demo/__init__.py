"""`driftline demo`: real models, trained on the spot, under simulated traffic."""
