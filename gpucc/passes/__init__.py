"""The passes that lower verified IR to core. `pipeline` lists them in order."""
