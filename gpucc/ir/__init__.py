"""The IR: ops, values, types and attributes, as plain data."""
