"""What every pass uses to read, edit and build IR."""
