"""The dialects that qopt reads and writes: types, ops, verifiers and traits."""
