"""Starts the server and everything it talks to, on loopback and in temporary folders."""
