"""One pass a module: IR in, IR out."""
