"""Real servers on loopback. `make servers` installs them; each module has a context manager for one."""
