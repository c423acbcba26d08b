"""From a request to the commands that will run. No I/O."""
