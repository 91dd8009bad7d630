"""Real servers and real replyq processes, for the tests, the benchmark and the fault campaign."""
