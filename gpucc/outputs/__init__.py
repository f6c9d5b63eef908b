"""The outputs that are about more than one compilation. Each is imported when it is asked for."""
