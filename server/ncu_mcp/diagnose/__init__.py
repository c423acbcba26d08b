"""From a launch's account to its limiter, causes and gains. No I/O."""
